package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"go.etcd.io/raft/v3/raftpb"
)

// All numbers are little-endian.
//
//	segment: magic(8) version(4) sequence(4) salt(8) crc(4) record...
//	record:  salt(8) crc(4) length(4) synced(8) payload
//	payload: cluster(8) member(8) term(8) vote(8) commit(8) base(8) entry...
//	entry:   term(8) index(8) type(1) length(4) data
//
// The salt is random for each use of a file, which tells records from the
// leftovers of its last use. A record without payload ends its segment. Synced
// is how far the log was on disk when the record was written.
const (
	magic         = "dfs-log\n"
	formatVersion = 1

	segmentHeaderSize = 28
	recordHeaderSize  = 24
	stateSize         = 48
	entryHeaderSize   = 21
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errMalformed = errors.New("a record is malformed")
)

// A position is a segment's sequence number above an offset in that segment.
type position uint64

func at(sequence uint32, offset int) position { return position(sequence)<<32 | position(offset) }

func (p position) sequence() uint32 { return uint32(p >> 32) }
func (p position) offset() int      { return int(uint32(p)) }

func segmentHeader(sequence uint32, salt uint64) []byte {
	b := le.AppendUint32([]byte(magic), formatVersion)
	b = le.AppendUint32(b, sequence)
	b = le.AppendUint64(b, salt)
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func parseSegmentHeader(data []byte, sequence uint32) (salt uint64, err error) {
	if len(data) < segmentHeaderSize || !bytes.HasPrefix(data, []byte(magic)) {
		return 0, fmt.Errorf("%w: %s is not a log segment", ErrDamaged, segmentName(sequence))
	}
	if v := le.Uint32(data[8:]); v != formatVersion {
		return 0, fmt.Errorf("%s has format version %d, and this program reads version %d", segmentName(sequence), v, formatVersion)
	}
	salt = le.Uint64(data[16:])
	if !bytes.HasPrefix(data, segmentHeader(sequence, salt)) {
		return 0, fmt.Errorf("%w: %s has a bad header", ErrDamaged, segmentName(sequence))
	}
	return salt, nil
}

// sealRecord fills in the header at the start of a record.
func sealRecord(record []byte, salt uint64, offset int, synced position) {
	le.PutUint64(record, salt)
	le.PutUint32(record[12:], uint32(len(record)-recordHeaderSize))
	le.PutUint64(record[16:], uint64(synced))
	le.PutUint32(record[8:], recordChecksum(record, offset))
}

func recordChecksum(record []byte, offset int) uint32 {
	return crc32.Update(uint32(offset), castagnoli, record[12:])
}

// parseRecord reads the record at an offset of a segment, if a whole one is there.
func parseRecord(data []byte, salt uint64, offset int) (payload []byte, synced position, ok bool) {
	record := data[offset:]
	if len(record) < recordHeaderSize || le.Uint64(record) != salt {
		return nil, 0, false
	}
	size := recordHeaderSize + int64(le.Uint32(record[12:]))
	if size > int64(len(record)) || le.Uint32(record[8:]) != recordChecksum(record[:size], offset) {
		return nil, 0, false
	}
	return record[recordHeaderSize:size], position(le.Uint64(record[16:])), true
}

func appendPayload(b []byte, s State, entries []*raftpb.Entry) []byte {
	for _, n := range [...]uint64{s.Cluster, s.Member, s.Term, s.Vote, s.Commit, s.Base} {
		b = le.AppendUint64(b, n)
	}
	for _, e := range entries {
		b = le.AppendUint64(b, e.GetTerm())
		b = le.AppendUint64(b, e.GetIndex())
		b = append(b, byte(e.GetType()))
		b = le.AppendUint32(b, uint32(len(e.GetData())))
		b = append(b, e.GetData()...)
	}
	return b
}

func parsePayload(b []byte) (State, []*raftpb.Entry, error) {
	if len(b) < stateSize {
		return State{}, nil, errMalformed
	}
	s := State{
		Cluster: le.Uint64(b), Member: le.Uint64(b[8:]), Term: le.Uint64(b[16:]),
		Vote: le.Uint64(b[24:]), Commit: le.Uint64(b[32:]), Base: le.Uint64(b[40:]),
	}
	var entries []*raftpb.Entry
	for b = b[stateSize:]; len(b) > 0; {
		if len(b) < entryHeaderSize || int64(le.Uint32(b[17:])) > int64(len(b)-entryHeaderSize) {
			return State{}, nil, errMalformed
		}
		end := entryHeaderSize + int(le.Uint32(b[17:]))
		entries = append(entries, &raftpb.Entry{
			Term: new(le.Uint64(b)), Index: new(le.Uint64(b[8:])),
			Type: new(raftpb.EntryType(b[16])), Data: b[entryHeaderSize:end:end],
		})
		b = b[end:]
	}
	return s, entries, nil
}
