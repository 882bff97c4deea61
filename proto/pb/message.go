package pb

import "slices"

// Message has generated code for its encoding, which is several times as fast as
// package proto's. The messages of every small call have it.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	// UnmarshalVT adds to what the message holds.
	UnmarshalVT([]byte) error
}

// Append adds the encoding of a message to b.
func Append(b []byte, m Message) ([]byte, error) {
	start, size := len(b), m.SizeVT()
	b = slices.Grow(b, size)[:start+size]
	_, err := m.MarshalToSizedBufferVT(b[start:])
	return b, err
}
