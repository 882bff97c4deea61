package packet

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/dfs/dfs/internal/buffer"
)

// A frame wraps one message. Integers are little-endian.
//
//	version u8 | kind u8 | size of fields u16 | fields | CRC32C of all before u32
const (
	// Version is the version of the wire format.
	Version = 1

	headSize  = 4
	tailSize  = 4
	maxFields = MaxSpans * TokenSize
	// readAhead lets one system call fetch a message with a few pages of records.
	readAhead = 32 << 10
)

var (
	// ErrMalformed means that the bytes are not a valid frame or message.
	ErrMalformed = errors.New("malformed packet")
	// ErrVersion means that the peer speaks another version of the format.
	ErrVersion = errors.New("unsupported packet version")
)

// Frame is a message whose fields are not decoded yet.
type Frame struct {
	Kind   Kind
	fields []byte
}

func beginFrame(dst []byte, kind Kind) []byte { return append(dst, Version, byte(kind), 0, 0) }

// endFrame completes the frame that begins at dst[start].
func endFrame(dst []byte, start int) []byte {
	order.PutUint16(dst[start+2:], uint16(len(dst)-start-headSize))
	return order.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli))
}

// Reader splits a stream into frames and records. What it returns is valid
// until the next call of Next or Records.
type Reader struct{ in *bufio.Reader }

// NewReader reads from r.
func NewReader(r io.Reader) *Reader { return &Reader{bufio.NewReaderSize(r, readAhead)} }

// Next returns the next frame.
func (r *Reader) Next() (Frame, error) {
	head, err := r.in.Peek(headSize)
	if err != nil {
		return Frame{}, err
	}
	if head[0] != Version {
		return Frame{}, fmt.Errorf("%w %d: this program speaks %d", ErrVersion, head[0], Version)
	}
	size := int(order.Uint16(head[2:]))
	if size > maxFields {
		return Frame{}, fmt.Errorf("%w: %d bytes of fields", ErrMalformed, size)
	}
	frame, err := r.take(headSize + size + tailSize)
	if err != nil {
		return Frame{}, err
	}
	body := frame[:headSize+size]
	if crc32.Checksum(body, castagnoli) != order.Uint32(frame[len(body):]) {
		return Frame{}, fmt.Errorf("%w: bad frame checksum", ErrMalformed)
	}
	return Frame{Kind(body[1]), body[headSize:]}, nil
}

func (r *Reader) take(n int) ([]byte, error) {
	b, err := r.in.Peek(n)
	if err == nil {
		_, err = r.in.Discard(n)
	}
	return b, err
}

// Records passes the records of the next length block bytes to use, in batches.
func (r *Reader) Records(length uint64, use func(records []byte) error) error {
	left := int(Encoded(length))
	if left == 0 {
		return nil
	}
	if left <= readAhead {
		records, err := r.take(left)
		if err != nil {
			return err
		}
		return use(records)
	}
	batch := buffer.Get(BatchSize(left))
	defer buffer.Put(batch)
	for ; left > 0; left -= len(batch) {
		batch = batch[:min(left, len(batch))]
		if _, err := io.ReadFull(r.in, batch); err != nil {
			return err
		}
		if err := use(batch); err != nil {
			return err
		}
	}
	return nil
}

// BatchSize splits size bytes of records into even batches, so that no system
// call is spent on a sliver.
func BatchSize(size int) int {
	records := size / RecordSize
	batches := max(1, (records+BatchRecords-1)/BatchRecords)
	return (records + batches - 1) / batches * RecordSize
}

// PacketReady reports whether a whole data packet can be read without waiting.
func (r *Reader) PacketReady() bool {
	const frameSize = headSize + dataFields + tailSize
	ahead, _ := r.in.Peek(r.in.Buffered())
	if len(ahead) < frameSize {
		return false
	}
	var d Data
	err := d.Decode(Frame{Kind(ahead[1]), ahead[headSize : headSize+dataFields]})
	return err == nil && int64(len(ahead)) >= frameSize+Encoded(d.Length)
}

// cursor consumes the fields of a frame. A read past the end gives zeros and
// is reported by finish.
type cursor struct {
	rest    []byte
	overrun bool
}

func (c *cursor) bytes(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.overrun = nil, true
		return zeroChunk[:n]
	}
	b := c.rest[:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) u8() uint8   { return c.bytes(1)[0] }
func (c *cursor) u32() uint64 { return uint64(order.Uint32(c.bytes(4))) }
func (c *cursor) u64() uint64 { return order.Uint64(c.bytes(8)) }
func (c *cursor) more() bool  { return len(c.rest) > 0 }

func (c *cursor) statuses(dst []Status) []Status {
	for c.more() {
		dst = append(dst, Status(c.u8()))
	}
	return dst
}

func (c *cursor) finish(f Frame, want Kind, valid bool) error {
	if f.Kind != want {
		return fmt.Errorf("%w: kind %d where %d is due", ErrMalformed, f.Kind, want)
	}
	if c.overrun || c.more() || !valid {
		return fmt.Errorf("%w: bad fields for kind %d", ErrMalformed, f.Kind)
	}
	return nil
}
