package channel

const chunkSize = 128

// fifo is a queue of linked chunks, so that it never copies, and gives memory back as it empties.
type fifo[T any] struct {
	head, tail  *chunk[T]
	read, write int // Positions in head and tail.
	length      int
}

type chunk[T any] struct {
	values [chunkSize]T
	next   *chunk[T]
}

func (f *fifo[T]) push(value T) {
	switch {
	case f.tail == nil:
		f.tail = new(chunk[T])
		f.head = f.tail
	case f.write == chunkSize:
		f.tail.next = new(chunk[T])
		f.tail, f.write = f.tail.next, 0
	}
	f.tail.values[f.write] = value
	f.write++
	f.length++
}

// pop must not be called on an empty fifo.
func (f *fifo[T]) pop() (value T) {
	value, f.head.values[f.read] = f.head.values[f.read], value
	f.read++
	f.length--
	switch {
	case f.length == 0:
		f.read, f.write = 0, 0
	case f.read == chunkSize:
		f.head, f.read = f.head.next, 0
	}
	return value
}
