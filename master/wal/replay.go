package wal

import (
	"bytes"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
)

// An image is a segment with its bytes.
type image struct {
	*segment
	data []byte
}

// replay reads segments, oldest first, and returns where the log ends.
//
// A power cut may keep any part of the unsynced tail, so whole records after a
// broken one prove nothing. But if one of them says that the log was synced
// past the break, the break is damage.
func replay(images []image) (Contents, position, error) {
	for _, im := range images {
		var err error
		if im.salt, err = parseSegmentHeader(im.data, im.sequence); err != nil {
			return Contents{}, 0, err
		}
	}
	var contents Contents
	for i := 0; ; i++ {
		im := images[i]
		offset, ended, err := contents.readSegment(im)
		end, name := at(im.sequence, offset), segmentName(im.sequence)
		switch {
		case err != nil:
			return Contents{}, 0, fmt.Errorf("%w: %s at offset %d: %w", ErrDamaged, name, offset, err)
		case !ended && syncedPast(images[i:], end):
			return Contents{}, 0, fmt.Errorf("%w: the synced record at offset %d of %s fails its checksum", ErrDamaged, offset, name)
		case !ended:
			return contents, end, nil
		case i+1 == len(images) || images[i+1].sequence != im.sequence+1:
			return Contents{}, 0, fmt.Errorf("%w: %s is missing", ErrDamaged, segmentName(im.sequence+1))
		}
	}
}

// readSegment stops at the first broken record, or at the one that ends the segment.
func (c *Contents) readSegment(im image) (offset int, ended bool, err error) {
	for offset = segmentHeaderSize; ; {
		payload, _, ok := parseRecord(im.data, im.salt, offset)
		if !ok || len(payload) == 0 {
			return offset, ok, nil
		}
		state, entries, err := parsePayload(payload)
		if err == nil {
			err = c.add(state, entries)
		}
		if err != nil {
			return offset, false, err
		}
		im.note(entries)
		offset += recordHeaderSize + len(payload)
	}
}

func (c *Contents) add(state State, entries []*raftpb.Entry) error {
	if state.Base != c.Base {
		c.Entries = nil
	}
	c.State = state
	for _, e := range entries {
		var before uint64
		if len(c.Entries) > 0 && e.GetIndex() > c.Entries[0].GetIndex() {
			before = e.GetIndex() - c.Entries[0].GetIndex()
		}
		if before > uint64(len(c.Entries)) {
			return fmt.Errorf("entries before %d are missing", e.GetIndex())
		}
		c.Entries = append(c.Entries[:before], e)
	}
	return nil
}

// syncedPast looks for a record after end that was written once end was on disk.
func syncedPast(images []image, end position) bool {
	offset := end.offset()
	for _, im := range images {
		salt := le.AppendUint64(nil, im.salt)
		for ; ; offset++ {
			skip := bytes.Index(im.data[offset:], salt)
			if skip < 0 {
				break
			}
			offset += skip
			if _, synced, ok := parseRecord(im.data, im.salt, offset); ok && synced > end {
				return true
			}
		}
		offset = segmentHeaderSize
	}
	return false
}
