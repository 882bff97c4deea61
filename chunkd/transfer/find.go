package transfer

import (
	"fmt"
	"os"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

// find tells a client on this host where a replica is. That grants nothing: only
// root and the chunkd's own user can open the file.
func (s *Server) find(c *link.Conn, f packet.Frame) error {
	var request packet.Find
	if err := request.Decode(f); err != nil {
		return err
	}
	var path packet.Path
	if request.Node == s.cfg.Node && c.SameHost() {
		path = s.pathOf(request.Block)
	}
	return c.Send(path.Append)
}

func (s *Server) pathOf(block uint64) packet.Path {
	file, err := s.cfg.Store.Acquire(block, 0)
	if err != nil {
		return ""
	}
	defer file.Release()
	// The file has been renamed if it was finalized while open. Without a path, the client reads from us.
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.OS().Fd()))
	return packet.Path(path)
}
