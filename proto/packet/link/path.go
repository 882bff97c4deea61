package link

import (
	"context"
	"net"

	"github.com/dfs/dfs/internal/buffer"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// SameHost reports whether both ends of the connection are on this host.
func (c *Conn) SameHost() bool {
	here, _ := c.socket.LocalAddr().(*net.TCPAddr)
	there, _ := c.socket.RemoteAddr().(*net.TCPAddr)
	return here != nil && there != nil && (there.IP.IsLoopback() || there.IP.Equal(here.IP))
}

// Find returns the path of a replica, or nothing unless it is on this host.
func (p *Pool) Find(ctx context.Context, at *pb.Location, block uint64) (string, error) {
	request := packet.Find{Node: at.GetNode(), Block: block}
	var path packet.Path
	c, err := p.begin(ctx, at.GetAddress(), Limit(p.Silence), func(c *Conn) error {
		if !c.SameHost() {
			return nil
		}
		if err := c.Send(request.Append); err != nil {
			return err
		}
		f, err := c.Next()
		if err != nil {
			return err
		}
		return path.Decode(f)
	})
	if err != nil {
		return "", err
	}
	p.put(at.GetAddress(), c)
	return string(path), nil
}

// FillFrom fills a head from Cut out of a replica's file, through read. It reports
// whether all the records were there and intact.
func (r Range) FillFrom(read func(records []byte, offset int64) (complete bool)) bool {
	span := r.span()
	at, end := packet.Encoded(span.Offset), packet.Encoded(span.Offset+span.Length)
	batch := buffer.Get(packet.BatchSize(int(end - at)))
	defer buffer.Put(batch)
	u := unpacker{Range: r, next: span.Offset}
	for ; at < end; at += int64(len(batch)) {
		batch = batch[:min(int(end-at), len(batch))]
		if !read(batch, at) || u.unpack(batch) != nil || len(u.misses) > 0 {
			return false
		}
	}
	return true
}
