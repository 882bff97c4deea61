package report

import (
	"fmt"
	"math"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

// Client is a mount, or a program that uses the library.
type Client struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Host string `json:"host"`
	// Credential is empty for a holder of the cluster key.
	Credential string `json:"credential,omitempty"`
	// State is connected, disconnected or lapsed.
	State        string `json:"state"`
	Leases       uint64 `json:"leases"`
	WaitingCalls uint32 `json:"waiting_calls"`
	Rates        Rates  `json:"per_second"`
	// Holdings is nil unless the client was surveyed.
	*Holdings
}

// Holdings is what a client has open. Unless it answered, only its locks at the master are known.
type Holdings struct {
	Answered  bool       `json:"answered"`
	OpenFiles uint32     `json:"open_files"`
	Locks     uint32     `json:"locks"`
	Files     []OpenFile `json:"files"`
}

// OpenFile has an empty path if it is deleted, or if its name was not found.
type OpenFile struct {
	term.Path
	// Label is the path as it can be shown, or else the inode number.
	Label   string `json:"label"`
	Inode   uint64 `json:"inode,string"`
	Opens   uint32 `json:"opens"`
	Written bool   `json:"written"`
	Locks   []Lock `json:"locks"`
}

// Lock is a flock or a record lock.
type Lock struct {
	Exclusive bool   `json:"exclusive"`
	Flock     bool   `json:"flock"`
	Start     uint64 `json:"start"`
	// End is the last byte, and is absent for a lock to the end of the file.
	End   *uint64 `json:"end,omitempty"`
	Pid   uint32  `json:"pid"`
	Label string  `json:"label"`
}

// NewClients describes clients.
func NewClients(list []*pb.ClientStatus) []Client {
	clients := []Client{}
	for _, c := range list {
		client := Client{
			ID: ID(c.Id), Name: c.Name, Host: c.Host, Credential: c.Credential, State: lower(c.State),
			Leases: c.Leases, WaitingCalls: c.Waiting, Rates: newRates(c.Rates),
		}
		if c.Open != nil {
			client.Holdings = &Holdings{Answered: c.Answered, OpenFiles: c.Open.Files, Locks: c.Open.Locks, Files: []OpenFile{}}
			for _, f := range c.Open.List {
				client.Files = append(client.Files, newOpenFile(f))
			}
		}
		clients = append(clients, client)
	}
	return clients
}

func newOpenFile(f *pb.OpenFile) OpenFile {
	file := OpenFile{
		Path: term.NewPath(string(f.Path)), Label: term.Escape(string(f.Path)), Inode: f.Ino, Opens: f.Opens, Written: f.Written, Locks: []Lock{},
	}
	if len(f.Path) == 0 {
		file.Label = fmt.Sprint("inode ", f.Ino)
	}
	for _, l := range f.Locks {
		file.Locks = append(file.Locks, newLock(l))
	}
	return file
}

func newLock(l *pb.HeldLock) Lock {
	lock := Lock{Exclusive: l.Exclusive, Flock: l.Flock, Start: l.Start, Pid: l.Pid, Label: "shared"}
	if l.Exclusive {
		lock.Label = "exclusive"
	}
	switch {
	case l.Flock:
		lock.Label += " flock"
	case l.End >= math.MaxInt64:
		lock.Label += fmt.Sprintf(" lock on %d-end", l.Start)
	default:
		lock.End = &l.End
		lock.Label += fmt.Sprintf(" lock on %d-%d", l.Start, l.End)
	}
	if l.Pid != 0 {
		lock.Label += fmt.Sprint(" by pid ", l.Pid)
	}
	return lock
}
