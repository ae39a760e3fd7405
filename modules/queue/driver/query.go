package driver

// Query asks for several sets of rows at once. Each field that is set fills the field of [Rows] that
// has the same name.
type Query struct {
	// Urgent marks a worker's look for jobs, which may use what the store keeps free for renewals.
	Urgent bool

	Records []RecordKey // Distinct. Those that do not exist are left out.
	Ranges  []RangeQuery
	Due     []DueQuery
	Workers bool // Every worker.
	Jobs    []ID // Distinct. Those that do not exist are left out.
	// Payloads adds Meta and Payload to the jobs that are returned.
	Payloads bool

	Places []PlaceQuery
	Counts []PlaceQuery // The number of places that each would return.

	Open    *OpenQuery
	Waking  []WakeQuery
	Classes []ClassQuery

	Tallies []TallyQuery
	// Prefixes asks for every prefix that has a tally, whatever the prefix of the call.
	Prefixes bool
}

// Rows is the answer to a [Query]. A slice of slices has one entry for each part that was asked for.
type Rows struct {
	Now Time // The database's clock, during the read.

	Records []Record // In any order.
	Ranges  [][]Record
	Due     [][]Record
	Workers []Worker // In any order.
	// Jobs is in any order, and may repeat one. It includes the jobs that Records point to,
	// but may lack that of a record which has changed during the read.
	Jobs []*Job

	Places [][]Position
	Counts []int

	Open    []LaneRow
	Waking  [][]LaneRow
	Classes [][]LaneRow

	Tallies  [][]Tally // One for each counter, with its whole amount, in any order.
	Prefixes []string  // In any order.
}

// RecordRange is the records of one type whose names lie strictly between two bounds.
type RecordRange struct {
	Type          string
	After, Before string
}

// RangeQuery asks for the first records of a range, in the order of their names.
type RangeQuery struct {
	RecordRange
	Limit int
}

// DueQuery asks for the first records of a type with After < Due <= Until, in the order of Due.
type DueQuery struct {
	Type         string
	After, Until Time
	Limit        int
}

// PlaceQuery asks for the first places of a lane that lie strictly between two stored positions.
type PlaceQuery struct {
	Lane          LaneID
	After, Before Position
	Descending    bool // It starts from Before.
	Limit         int
}

// OpenQuery asks for the rows of [Open] lanes: queue by queue in the given order, and within
// a queue by falling rank and then by the time of the head.
type OpenQuery struct {
	Queues      []string
	Kinds       []string // Only lanes of these kinds.
	ExceptKeys  []string // No lane that has one of these keys.
	ExceptClass Class    // No lane of this class.
	PerQueue    int      // The most rows of one queue,
	Limit       int      // and the most in all.
}

// WakeQuery asks for the first lane rows with After < Wake <= Until, in the order of Wake.
// It never returns a row whose Wake is [Open] or [Never].
type WakeQuery struct {
	After, Until Time
	Limit        int
}

// ClassQuery asks for the longest lanes of a class, the longest first. It returns one row for each lane,
// with the sum of its jobs and the least time of its heads, and none whose sum is zero or less.
type ClassQuery struct {
	Class Class
	Key   string // If it is set, only the lanes of this key count.
	Limit int
}

// TallyQuery asks for the counters of a measure with From <= Item <= To.
type TallyQuery struct {
	Measure  string
	From, To int64
}

// NewRows returns an empty answer to the query, with an entry for each of its parts.
func (q *Query) NewRows() *Rows {
	return &Rows{
		Ranges:  make([][]Record, len(q.Ranges)),
		Due:     make([][]Record, len(q.Due)),
		Places:  make([][]Position, len(q.Places)),
		Counts:  make([]int, len(q.Counts)),
		Waking:  make([][]LaneRow, len(q.Waking)),
		Classes: make([][]LaneRow, len(q.Classes)),
		Tallies: make([][]Tally, len(q.Tallies)),
	}
}
