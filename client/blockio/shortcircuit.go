package blockio

import "slices"

// maxFinds bounds the local replicas that are being opened at once.
const maxFinds = 4

// readLocal returns the wants that this host's page cache does not have.
func (io *IO) readLocal(wants []want) []want {
	return slices.DeleteFunc(wants, func(w want) bool {
		if !io.local.Read(w.Range) {
			return false
		}
		io.count.bytesRead.Add(uint64(len(w.Buf)))
		io.count.shortCircuitBytes.Add(uint64(len(w.Buf)))
		return true
	})
}

// openLocal prepares, in the background, for further reads of the blocks of a request.
func (io *IO) openLocal(req request) {
	node := req.at.GetNode()
	for i, w := range req.wants {
		if io.cfg.NoShortCircuit || i > 0 && req.wants[i-1].Block == w.Block || !io.local.Wants(node, w.Block) {
			continue
		}
		block := w.Block
		io.spawnIn(io.finds, func() {
			io.local.Open(node, block, func() string {
				path, err := io.pool.Find(io.life, req.at, block)
				io.note(err, "finding", block)
				return path
			})
		})
	}
}
