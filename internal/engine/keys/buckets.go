package keys

// Buckets groups positions by their number, which is below count or Absent: those with number g are
// rows[starts[g]:starts[g+1]], in ascending order.
func Buckets(ids []int32, count int) (starts, rows []int32) {
	starts = make([]int32, count+2)
	for _, id := range ids {
		if id != Absent {
			starts[id+2]++
		}
	}
	for g := 2; g < len(starts); g++ {
		starts[g] += starts[g-1]
	}
	rows = make([]int32, starts[count+1])
	for row, id := range ids {
		if id != Absent {
			rows[starts[id+1]] = int32(row)
			starts[id+1]++
		}
	}
	return starts[:count+1], rows
}
