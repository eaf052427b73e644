package ir

// Catalog tells a frontend which tables exist. A query can reach nothing else.
type Catalog interface {
	// Table returns the table of that name, or nil if there is none.
	Table(name string) (*Table, error)
	// Names lists the tables, for suggestions.
	Names() []string
}

// Table describes something that can be scanned. Its name and columns identify it.
type Table struct {
	Name    string
	Columns Schema
	Time    string // the column that time ranges select on, if one was declared
	Stats   Stats
	// Untyped marks a table that has no row, and whose source says nothing of its columns' types, as a CSV
	// file with only a header. SQL reads each column as NULL, so such a plan holds only until rows come.
	Untyped bool

	// Fetched marks a table whose rows come from another server one by one, which takes far longer than reading a file.
	Fetched bool

	// Metric marks the raw samples of the metric Name, or of every metric if Name is empty, with
	// the columns of [VectorSchema]. SQL shows one as a projection: a text column for each of
	// Labels, then ts and value.
	Metric bool
	Labels []string
}

// Stats are estimates. They may steer a choice, but never prove anything.
type Stats struct {
	Rows    float64       // 0 when unknown
	Columns []ColumnStats // one for each column, or none
}

// ColumnStats are estimates about one column.
type ColumnStats struct {
	Distinct float64 // 0 when unknown
	Nulls    float64 // how many
	Width    float64 // mean bytes of a value; 0 when unknown
	Min, Max *Value  // nil when unknown
	// Sample has the column's values in some rows, the same rows for each column of the table. It may be nil.
	Sample ColumnSample
}

// ColumnSample is some values of one column.
type ColumnSample interface {
	Len() int
	Value(row int, t Type) Value
}

// smallTable is the most rows of a table that costs no more to read than the ends of a time range do.
const smallTable = 100_000

// IsLookup reports whether a relation reads tables, all of which are known to be small.
func IsLookup(root Node) bool {
	scans, small := false, true
	Walk(root, func(n Node) {
		if scan, ok := n.(*Scan); ok {
			scans = true
			small = small && scan.Table.Stats.Rows > 0 && scan.Table.Stats.Rows <= smallTable
		}
	})
	return scans && small
}

// VectorSchema is the shape of raw samples and of every PromQL result.
var VectorSchema = Schema{
	{Name: "labels", Type: Labels.Type(), NotNull: true},
	{Name: "t", Type: TimestampTZ.Type(), NotNull: true},
	{Name: "value", Type: Float64.Type(), NotNull: true},
}

// References to the columns of [VectorSchema].
var (
	LabelsColumn Expr = VectorSchema.Ref(0)
	TimeColumn   Expr = VectorSchema.Ref(1)
	ValueColumn  Expr = VectorSchema.Ref(2)
)

// MetricTable returns the table of a metric's raw samples; with an empty name, of all metrics'.
func MetricTable(name string) *Table { return &Table{Name: name, Columns: VectorSchema, Metric: true} }
