package packet

import "fmt"

// Status is a chunkd's verdict on a request. Every Status but OK is an error.
type Status uint8

// The numbers are part of the wire format.
const (
	OK Status = iota
	NotFound
	Short
	Corrupt
	Exists
	Fenced
	NoSpace
	DiskError
	WrongNode
	Busy
	Unreachable
	Refused
	Invalid
	Denied
)

var statusText = [...]string{
	OK:          "ok",
	NotFound:    "no replica of the block",
	Short:       "the replica is too short",
	Corrupt:     "checksum mismatch",
	Exists:      "the block was created before",
	Fenced:      "the block is sealed under a newer stamp",
	NoSpace:     "no space on any disk",
	DiskError:   "disk error",
	WrongNode:   "another chunkd has this address",
	Busy:        "too many transfers",
	Unreachable: "no answer",
	Refused:     "wrong key or version",
	Invalid:     "invalid request",
	Denied:      "no valid token allows it",
}

func (s Status) Error() string {
	if int(s) < len(statusText) {
		return statusText[s]
	}
	return fmt.Sprintf("status %d", uint8(s))
}
