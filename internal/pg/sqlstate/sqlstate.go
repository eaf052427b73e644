package sqlstate

import (
	"errors"
	"fmt"
)

// Code is a SQLSTATE.
type Code string

// The codes that asapd raises, named as in PostgreSQL's manual.
const (
	FeatureNotSupported       Code = "0A000"
	CardinalityViolation      Code = "21000"
	NumericValueOutOfRange    Code = "22003"
	NullValueNotAllowed       Code = "22004"
	InvalidDatetimeFormat     Code = "22007"
	DatetimeFieldOverflow     Code = "22008"
	SubstringError            Code = "22011"
	DivisionByZero            Code = "22012"
	InvalidFrameOffset        Code = "22013"
	InvalidRegularExpression  Code = "2201B"
	InvalidLogarithmArgument  Code = "2201E"
	InvalidPowerArgument      Code = "2201F"
	InvalidRowCount           Code = "2201W"
	CharacterNotInRepertoire  Code = "22021"
	InvalidParameterValue     Code = "22023"
	InvalidEscapeSequence     Code = "22025"
	InvalidTextRepresentation Code = "22P02"
	ReadOnlyTransaction       Code = "25006"
	InvalidSchemaName         Code = "3F000"
	SyntaxError               Code = "42601"
	AmbiguousColumn           Code = "42702"
	UndefinedColumn           Code = "42703"
	UndefinedObject           Code = "42704"
	DuplicateAlias            Code = "42712"
	GroupingError             Code = "42803"
	DatatypeMismatch          Code = "42804"
	WrongObjectType           Code = "42809"
	CannotCoerce              Code = "42846"
	UndefinedFunction         Code = "42883"
	UndefinedTable            Code = "42P01"
	UndefinedParameter        Code = "42P02"
	InvalidColumnReference    Code = "42P10"
	IndeterminateDatatype     Code = "42P18"
	WindowingError            Code = "42P20"
	ProgramLimitExceeded      Code = "54000"
	StatementTooComplex       Code = "54001"
	InternalError             Code = "XX000"
)

type codedError struct {
	code    Code
	message string
}

func (e *codedError) Error() string    { return e.message }
func (e *codedError) SQLState() string { return string(e.code) }

// Errorf returns an error with code c.
func (c Code) Errorf(format string, args ...any) error {
	return &codedError{c, fmt.Sprintf(format, args...)}
}

// Of returns the code of the first error in err's chain that has a SQLState method, or otherwise.
func Of(err error, otherwise Code) Code {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return Code(coded.SQLState())
	}
	return otherwise
}
