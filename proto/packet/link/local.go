package link

import "net"

// Local reports whether the peer is on this host.
func (c *Conn) Local() bool {
	here, _ := c.socket.LocalAddr().(*net.TCPAddr)
	there, _ := c.socket.RemoteAddr().(*net.TCPAddr)
	return here != nil && there != nil && (there.IP.IsLoopback() || there.IP.Equal(here.IP))
}

// LocalReads counts the read requests that a chunkd on this host has answered.
func (p *Pool) LocalReads() uint64 { return p.localReads.Load() }
