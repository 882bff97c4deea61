package console

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

// place is a name or path as people can read it, and the exact bytes of its path
// as a value for a query. Scripts never see a raw name.
type place struct {
	Label string `json:"label"`
	Key   string `json:"key"`
}

func newPlace(label, path string) place {
	return place{Label: term.Escape(label), Key: strings.ReplaceAll(url.QueryEscape(path), "%2F", "/")}
}

type file struct {
	place
	Type        string `json:"type"`
	Mode        string `json:"mode"`
	Owner       string `json:"owner"`
	Size        uint64 `json:"size"`
	Stored      uint64 `json:"stored"`
	Entries     uint64 `json:"entries"`
	Replication uint32 `json:"replication"`
	Millis      int64  `json:"millis"`
	Target      string `json:"target"`
}

// placedRange has its large numbers as text, since a script would round them.
type placedRange struct {
	Offset uint64   `json:"offset,string"`
	Length uint64   `json:"length"`
	Block  uint64   `json:"block,string"`
	Copies []string `json:"copies"`
	Wanted uint32   `json:"wanted"`
}

type page struct {
	File    file          `json:"file"`
	Trail   []place       `json:"trail"`
	Entries []file        `json:"entries"`
	Ranges  []placedRange `json:"ranges"`
	Next    uint64        `json:"next,string,omitempty"`
}

func askFiles(ctx context.Context, conn *grpc.ClientConn, query url.Values) (any, error) {
	from, err := number(query, "from")
	if err != nil {
		return nil, err
	}
	name := path.Clean("/" + query.Get("path"))
	found, err := pb.NewWatchClient(conn).GetPage(ctx, &pb.PageRequest{Path: []byte(name), From: from})
	if err != nil {
		return nil, err
	}
	p := page{File: newFile(name, found.Inode), Trail: trailTo(name), Entries: []file{}, Ranges: []placedRange{}, Next: found.Next}
	for _, e := range found.Entries {
		p.Entries = append(p.Entries, newFile(path.Join(name, string(e.Name)), e.Inode))
	}
	for _, r := range found.Ranges {
		p.Ranges = append(p.Ranges, placedRange{
			Offset: r.Extent.Offset, Length: r.Extent.Length, Block: r.Extent.Block, Copies: append([]string{}, r.Copies...), Wanted: r.Wanted,
		})
	}
	return p, nil
}

func trailTo(name string) []place {
	if name == "/" {
		return []place{newPlace("/", "/")}
	}
	return append(trailTo(path.Dir(name)), newPlace(path.Base(name), name))
}

func newFile(name string, n *pb.Inode) file {
	return file{
		place: newPlace(path.Base(name), name), Type: typeOf(n), Mode: fmt.Sprintf("%04o", n.Mode&0o7777), Owner: fmt.Sprintf("%d:%d", n.Uid, n.Gid),
		Size: n.Size, Stored: n.Allocated, Entries: n.Children, Replication: n.Replication,
		Millis: time.Unix(0, n.Mtime).UnixMilli(), Target: term.Escape(string(n.Target)),
	}
}

func typeOf(n *pb.Inode) string {
	switch posix.Type(n) {
	case syscall.S_IFDIR:
		return "directory"
	case syscall.S_IFREG:
		return "file"
	case syscall.S_IFLNK:
		return "link"
	}
	return "special"
}
