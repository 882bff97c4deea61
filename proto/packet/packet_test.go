package packet

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

type message interface {
	Append([]byte) []byte
	Decode(Frame) error
}

func samples() []message {
	return []message{
		&Open{Block: 7, Stamp: 2, Nodes: []Node{{1, "a:1"}, {2, strings.Repeat("b", MaxAddress)}}},
		&Data{Seq: 3, Offset: 1024, Length: 512, Sync: true},
		&Data{Seq: 4, Offset: 1536, Last: true},
		&Ack{Seq: 3, Synced: 512, Last: true, Statuses: []Status{OK, NoSpace}},
		&Read{Node: 9, Spans: []Span{{7, 0, MaxData}, {8, 512, 512}}},
		&Reply{Statuses: []Status{OK, Short}},
		&Sync{Node: 9, Block: 7, Length: 100},
	}
}

func blank(m message) message { return reflect.New(reflect.TypeOf(m).Elem()).Interface().(message) }

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestMessagesRoundTrip(t *testing.T) {
	var stream []byte
	for _, m := range samples() {
		stream = m.Append(stream)
	}
	r := NewReader(iotest.OneByteReader(bytes.NewReader(stream)))
	for _, want := range samples() {
		f, err := r.Next()
		require.NoError(t, err)
		got := blank(want)
		require.NoError(t, got.Decode(f))
		require.Equal(t, want, got)
	}
}

func TestEveryFlippedBitIsCaught(t *testing.T) {
	for _, m := range samples() {
		frame := m.Append(nil)
		for bit := range 8 * len(frame) {
			damaged := bytes.Clone(frame)
			damaged[bit/8] ^= 1 << (bit % 8)
			_, err := NewReader(bytes.NewReader(damaged)).Next()
			require.Error(t, err, "%T, bit %d", m, bit)
		}
	}
}

func TestOtherVersionIsNamed(t *testing.T) {
	frame := AppendHeartbeat(nil)
	frame[0]++
	_, err := NewReader(bytes.NewReader(frame)).Next()
	require.ErrorIs(t, err, ErrVersion)
	require.ErrorContains(t, err, "version 2")
}

func TestLimitsAreEnforced(t *testing.T) {
	for _, m := range []message{
		&Open{Block: 1},
		&Open{Nodes: make([]Node, MaxNodes+1)},
		&Data{Offset: 1},
		&Data{Length: MaxData + ChunkSize},
		&Data{Offset: MaxOffset + ChunkSize},
		&Ack{},
		&Read{Spans: []Span{{Length: 100}}},
		&Read{Spans: make([]Span, MaxSpans+1)},
	} {
		f, err := NewReader(bytes.NewReader(m.Append(nil))).Next()
		require.NoError(t, err)
		require.ErrorIs(t, blank(m).Decode(f), ErrMalformed, "%+v", m)
	}
}

func TestChecksumsBindChunksToTheirPlace(t *testing.T) {
	records := Encode(nil, 7, 1024, noise(1500))
	require.Len(t, records, 3*RecordSize)
	require.Equal(t, make([]byte, 36), records[2*RecordSize+476:][:36], "padding")
	require.EqualValues(t, 1536, Verified(records, 7, 1024))
	require.Zero(t, Verified(records, 8, 1024))
	require.Zero(t, Verified(records, 7, 512))
	require.Zero(t, Verified(make([]byte, RecordSize), 0, 0))
	require.EqualValues(t, 1024, Verified(records[:len(records)-1], 7, 1024))
	records[RecordSize+5] ^= 1
	require.EqualValues(t, 512, Verified(records, 7, 1024))
}

// Disks and peers hold these bytes: a change needs a new version.
func TestFormatIsStable(t *testing.T) {
	require.Equal(t, "5c06d271", hex.EncodeToString(Encode(nil, 7, 1024, []byte("dfs"))[ChunkSize:]))
	require.Equal(t, "0103150003000000000000000004000000000000000200000281c5f697", hex.EncodeToString(samples()[1].Append(nil)))
}

func TestRecordsArriveInWholeBatches(t *testing.T) {
	for _, size := range []int{0, 1, readAhead - 1000, readAhead, BatchData, BatchData + 1, MaxData} {
		want := Encode([]byte{}, 1, 0, noise(size))
		r := NewReader(bytes.NewReader(AppendHeartbeat(bytes.Clone(want))))
		got := []byte{}
		require.NoError(t, r.Records(uint64(size), func(records []byte) error {
			require.Zero(t, len(records)%RecordSize)
			got = append(got, records...)
			return nil
		}))
		require.Equal(t, want, got)
		f, err := r.Next()
		require.NoError(t, err)
		require.Equal(t, KindHeartbeat, f.Kind)
	}
}

func TestPacketReadyNeedsTheWholePacket(t *testing.T) {
	stream := Encode((&Data{Seq: 1, Length: 512}).Append(AppendHeartbeat(nil)), 1, 0, noise(512))
	for _, missing := range []int{0, 1, RecordSize + 1} {
		r := NewReader(bytes.NewReader(stream[:len(stream)-missing]))
		_, err := r.Next()
		require.NoError(t, err)
		require.Equal(t, missing == 0, r.PacketReady())
	}
}

// FuzzDecode checks that whatever decodes is the one encoding of its message.
// It adds the checksum, which a fuzzer would never get past.
func FuzzDecode(f *testing.F) {
	for _, m := range samples() {
		frame := m.Append(nil)
		f.Add(frame[:len(frame)-tailSize])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		stream := order.AppendUint32(bytes.Clone(body), crc32.Checksum(body, castagnoli))
		r := NewReader(bytes.NewReader(stream))
		frame, err := r.Next()
		if err != nil {
			require.True(t, errors.Is(err, ErrMalformed) || errors.Is(err, ErrVersion) || errors.Is(err, io.EOF), err)
			return
		}
		r.PacketReady()
		for _, m := range samples() {
			if m.Decode(frame) == nil {
				require.True(t, bytes.HasPrefix(stream, m.Append(nil)), "%+v", m)
			}
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	data, records := noise(BatchData), make([]byte, 0, BatchRecords*RecordSize)
	b.SetBytes(BatchData)
	for b.Loop() {
		Encode(records, 1, 0, data)
	}
}
