package transfer

import (
	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

// Spans below sendfileMin are gathered into one write, which is cheaper than a
// system call and a TCP segment for each.
const sendfileMin = 48 << 10

// sender serves the reads of one connection.
type sender struct {
	server  *Server
	conn    *link.Conn
	guest   *guest
	request packet.Read
	reply   packet.Reply
	files   []*store.File // one per span; nil unless its status is OK
}

func (s *sender) serve(f packet.Frame) error {
	if err := s.request.Decode(f); err != nil {
		return err
	}
	s.server.reads <- struct{}{}
	defer s.release()
	s.acquire()
	s.countRead()
	s.conn.Queue(s.reply.Append)
	for i, span := range s.request.Spans {
		if file := s.files[i]; file != nil {
			if err := s.sendSpan(file, i, span); err != nil {
				return err
			}
		}
	}
	return s.conn.Flush()
}

func (s *sender) acquire() {
	s.reply.Statuses = s.reply.Statuses[:0]
	for i, span := range s.request.Spans {
		file, status := s.open(i, span)
		s.files, s.reply.Statuses = append(s.files, file), append(s.reply.Statuses, status)
	}
}

func (s *sender) open(i int, span packet.Span) (*store.File, packet.Status) {
	if !s.guest.mayRead(i, span) {
		return nil, packet.Denied
	}
	if s.request.Node != s.server.cfg.Node {
		return nil, packet.WrongNode
	}
	file, err := s.server.cfg.Store.Acquire(span.Block, span.Offset+span.Length)
	if err != nil {
		return nil, statusOf(err)
	}
	return file, packet.OK
}

func (s *sender) release() {
	for _, file := range s.files {
		if file != nil {
			file.Release()
		}
	}
	clear(s.files)
	s.files = s.files[:0]
	<-s.server.reads
}

func (s *sender) sendSpan(file *store.File, i int, span packet.Span) error {
	if s.guest != nil {
		return s.sendMasked(file, span, &s.guest.tokens[i])
	}
	return s.send(file, packet.Encoded(span.Offset), packet.Encoded(span.Length))
}

// send sends records that the reply has promised. What the disk cannot deliver
// goes out as zeros, which the reader finds corrupt and fetches elsewhere.
func (s *sender) send(file *store.File, offset, size int64) error {
	if size >= sendfileMin && s.conn.Clear() {
		sent, err := s.conn.SendFile(file.OS(), offset, size)
		if err != nil {
			return err
		}
		offset, size = offset+sent, size-sent
	}
	for size > 0 {
		records, err := s.load(file, offset, size)
		if err != nil {
			return err
		}
		offset, size = offset+int64(len(records)), size-int64(len(records))
	}
	return nil
}

// load queues up to size bytes of records, which the caller may still change.
func (s *sender) load(file *store.File, offset, size int64) ([]byte, error) {
	records, err := s.conn.Extend(int(size))
	if err != nil {
		return nil, err
	}
	if n, err := file.ReadAt(records, offset); n < len(records) {
		s.server.cfg.Log.WithError(err).Warnf("reading %q", file.OS().Name())
		clear(records[n:])
	}
	return records, nil
}
