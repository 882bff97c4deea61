package store

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// The files of a disk are all in one directory:
//
//	ID-STAMP-open.v1            may have a torn or zeroed tail
//	ID-STAMP-LENGTH.v1          synced up to LENGTH before it got this name
//	ID-STAMP-LENGTH-corrupt.v1  the same, and it failed a check
//	*.tmp                       an unfinished import
const (
	blocksDir     = "blocks"
	versionPrefix = ".v"
	formatVersion = 1
	tempSuffix    = ".tmp"
	openField     = "open"
	corruptField  = "corrupt"
)

var (
	// ErrVersion means that a disk holds replicas in a format from another version.
	ErrVersion     = errors.New("unsupported replica format")
	errForeignFile = errors.New("not the name of a replica")
)

func fileName(r Replica) string {
	state := openField
	if r.Finalized {
		state = strconv.FormatUint(r.Length, 10)
		if r.Corrupt {
			state += "-" + corruptField
		}
	}
	return fmt.Sprintf("%016x-%d-%s%s%d", r.ID, r.Stamp, state, versionPrefix, formatVersion)
}

func parseName(name string) (Replica, error) {
	stem, suffix, _ := strings.Cut(name, versionPrefix)
	version, err := strconv.Atoi(suffix)
	if err != nil {
		return Replica{}, errForeignFile
	}
	if version != formatVersion {
		return Replica{}, fmt.Errorf("%w: %q has version %d, and this program reads %d", ErrVersion, name, version, formatVersion)
	}
	fields := strings.Split(stem, "-")
	if len(fields) < 3 {
		return Replica{}, errForeignFile
	}
	// A field that does not parse fails the comparison below.
	r := Replica{Finalized: fields[2] != openField, Corrupt: len(fields) > 3}
	r.ID, _ = strconv.ParseUint(fields[0], 16, 64)
	r.Stamp, _ = strconv.ParseUint(fields[1], 10, 64)
	r.Length, _ = strconv.ParseUint(fields[2], 10, 64)
	r.Synced = r.Length
	if fileName(r) != name {
		return Replica{}, errForeignFile
	}
	return r, nil
}
