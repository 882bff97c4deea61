package blockio

import "context"

// Placed says where a piece is stored.
type Placed struct {
	Block, Offset uint64
	// Synced is how much of the block every replica had on disk.
	Synced uint64
}

// Piece is one Append.
type Piece struct {
	done chan struct{}
	sync bool

	// Guarded by the writer's mutex until done is closed.
	data   []byte
	placed Placed
	err    error
	holder *stream // the block that waits for Release
	writer *Writer
}

// Done is closed once every replica has the piece, or it has failed.
func (p *Piece) Done() <-chan struct{} { return p.done }

// Attend makes Done come sooner for a caller with nothing else to do. It waits only briefly.
func (p *Piece) Attend(ctx context.Context) {
	p.writer.mu.Lock()
	s := p.writer.current
	onItsWay := s != nil && !s.sending && len(s.unacked) == 1 && s.unacked[0] == p
	p.writer.mu.Unlock()
	if onItsWay {
		s.acks.Attend(ctx, p.done)
	}
}

// Result waits for Done. The error is ENOSPC, ErrClosed or a lasting
// misconfiguration: outages are waited out.
func (p *Piece) Result() (Placed, error) {
	<-p.done
	return p.placed, p.err
}

// Release says, after Done, that the piece is committed or dropped.
func (p *Piece) Release() {
	p.writer.mu.Lock()
	defer p.writer.mu.Unlock()
	if s := p.holder; s != nil {
		p.holder = nil
		s.held--
		s.releaseLocked()
	}
}

func (p *Piece) finish(placed Placed, err error) {
	p.data, p.placed, p.err = nil, placed, err
	close(p.done)
}
