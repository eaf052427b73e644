package ir

import (
	"time"

	"github.com/asapd/asapd/internal/pg/pgtext"
)

// ArrayValue returns the array of type t that holds the items.
func ArrayValue(t Type, items []Value) Value {
	return Value{Type: t, Text: formatItems(items, time.UTC)}
}

// Items returns what an array holds. A NULL holds nothing.
func (v Value) Items() []Value {
	if v.Null {
		return nil
	}
	items, _ := parseItems(v.Text, v.Type.Element.Type(), time.UTC) // it was written by ArrayValue, or is the zero Value
	return items
}

func formatItems(items []Value, zone *time.Location) string {
	texts := make([]*string, len(items))
	for i, item := range items {
		if !item.Null {
			texts[i] = new(item.Output(zone))
		}
	}
	return pgtext.FormatTextArray(texts)
}

func parseItems(s string, element Type, zone *time.Location) ([]Value, error) {
	texts, err := pgtext.ParseTextArray(s)
	if err != nil {
		return nil, err
	}
	items := make([]Value, len(texts))
	for i, text := range texts {
		if text == nil {
			items[i] = NullValue(element)
			continue
		}
		items[i], err = ParseValue(*text, element, zone)
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}
