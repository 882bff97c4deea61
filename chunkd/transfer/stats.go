package transfer

import "sync/atomic"

// Counters count the work of a data port since it started.
type Counters struct {
	// LocalBytes were read by this host, and RemoteBytes by others.
	LocalBytes, RemoteBytes atomic.Uint64
	// WrittenBytes came down pipelines, and CopiedBytes from other chunkds on the master's order.
	WrittenBytes, CopiedBytes atomic.Uint64
	Reads, Packets            atomic.Uint64
}

// Counters returns the live counters.
func (s *Server) Counters() *Counters { return &s.count }

func (s *sender) countRead() {
	count := &s.server.count
	bytes := &count.RemoteBytes
	if s.conn.Local() {
		bytes = &count.LocalBytes
	}
	count.Reads.Add(1)
	for i, span := range s.request.Spans {
		if s.files[i] != nil {
			bytes.Add(span.Length)
		}
	}
}
