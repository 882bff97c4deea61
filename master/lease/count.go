package lease

// Count is the number of a session's holds.
func (t *Table) Count(session uint64) int {
	if h := t.holders[session]; h != nil {
		return len(h.inodes)
	}
	return 0
}
