package files

import (
	"fmt"
	"os/user"
	"strconv"
	"syscall"
	"time"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
)

const sector = 512

// kind is the names of a type of file: in ls -l, in ls -F, in stat, and in JSON.
type kind struct {
	letter            byte
	mark, words, json string
}

func kindOf(a *client.Attr) kind {
	switch a.Type() {
	case syscall.S_IFDIR:
		return kind{'d', "/", "directory", "directory"}
	case syscall.S_IFLNK:
		return kind{'l', "@", "symbolic link", "symlink"}
	case syscall.S_IFIFO:
		return kind{'p', "|", "fifo", "fifo"}
	case syscall.S_IFSOCK:
		return kind{'s', "=", "socket", "socket"}
	case syscall.S_IFCHR:
		return kind{'c', "", "character special file", "char_device"}
	case syscall.S_IFBLK:
		return kind{'b', "", "block special file", "block_device"}
	}
	if a.Size == 0 {
		return kind{'-', "", "regular empty file", "file"}
	}
	return kind{'-', "", "regular file", "file"}
}

func modeString(a *client.Attr) string {
	text := []byte("?rwxrwxrwx")
	text[0] = kindOf(a).letter
	for i := range 9 {
		if a.Mode&(0o400>>i) == 0 {
			text[1+i] = '-'
		}
	}
	for i, letters := range []string{"sS", "sS", "tT"} {
		if at := 3 + 3*i; a.Mode&(syscall.S_ISUID>>i) != 0 && text[at] == 'x' {
			text[at] = letters[0]
		} else if a.Mode&(syscall.S_ISUID>>i) != 0 {
			text[at] = letters[1]
		}
	}
	return string(text)
}

func divideUp(n, by uint64) uint64 { return n/by + min(n%by, 1) }

func decimal[N uint32 | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

// shortSize is the form of -h, which sort -h reads: rounded up, with a decimal below ten.
func shortSize(bytes uint64) string {
	if bytes < 1024 {
		return decimal(bytes)
	}
	letters, unit := "KMGTPE", uint64(1024)
	for divideUp(bytes, unit) >= 1024 {
		letters, unit = letters[1:], unit*1024
	}
	if tenths := bytes/unit*10 + divideUp(bytes%unit*10, unit); tenths < 100 {
		return fmt.Sprintf("%d.%d%c", tenths/10, tenths%10, letters[0])
	}
	return fmt.Sprintf("%d%c", divideUp(bytes, unit), letters[0])
}

// amount writes a size as -h does, or else in units of so many bytes.
func amount(bytes, unit uint64, human bool) string {
	if human {
		return shortSize(bytes)
	}
	return decimal(divideUp(bytes, unit))
}

// accounts caches this machine's names for users and groups. An id without one is its number.
type accounts struct{ users, groups map[uint32]string }

func cachedName(cache *map[uint32]string, id uint32, lookUp func(id string) string) string {
	const maxNames = 1 << 16
	if *cache == nil || len(*cache) >= maxNames {
		*cache = map[uint32]string{}
	}
	if (*cache)[id] == "" {
		(*cache)[id] = lookUp(decimal(id))
	}
	return (*cache)[id]
}

func (a *accounts) user(uid uint32) string {
	return cachedName(&a.users, uid, func(id string) string {
		if found, err := user.LookupId(id); err == nil {
			return found.Username
		}
		return id
	})
}

func (a *accounts) group(gid uint32) string {
	return cachedName(&a.groups, gid, func(id string) string {
		if found, err := user.LookupGroupId(id); err == nil {
			return found.Name
		}
		return id
	})
}

// fileReport is the output of ls --json and stat --json. Scripts depend on its names.
type fileReport struct {
	term.Path
	Type           string    `json:"type"`
	Mode           string    `json:"mode"`
	Size           uint64    `json:"size"`
	AllocatedBytes uint64    `json:"allocated_bytes"`
	Inode          uint64    `json:"inode"`
	Links          uint32    `json:"links"`
	UID            uint32    `json:"uid"`
	GID            uint32    `json:"gid"`
	User           string    `json:"user"`
	Group          string    `json:"group"`
	Atime          time.Time `json:"atime"`
	Mtime          time.Time `json:"mtime"`
	Ctime          time.Time `json:"ctime"`
	Replication    uint32    `json:"replication"`
	BlockSize      uint32    `json:"block_size"`
	Target         string    `json:"target,omitempty"`
	ExactTarget    []byte    `json:"target_base64,omitempty"`
}

func (s *Shell) fileReport(name string, a *client.Attr) fileReport {
	return fileReport{
		Path: term.NewPath(name), Type: kindOf(a).json, Mode: fmt.Sprintf("%04o", a.Mode&0o7777),
		Size: a.Size, AllocatedBytes: a.Allocated, Inode: a.Ino, Links: a.Nlink,
		UID: a.UID, GID: a.GID, User: s.accounts.user(a.UID), Group: s.accounts.group(a.GID),
		Atime: time.Unix(0, a.Atime).UTC(), Mtime: time.Unix(0, a.Mtime).UTC(), Ctime: time.Unix(0, a.Ctime).UTC(),
		Replication: a.Replication, BlockSize: a.BlockSize, Target: string(a.Target), ExactTarget: term.ExactBytes(string(a.Target)),
	}
}
