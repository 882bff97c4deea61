// Package pb holds the messages and services of dfs's control protocols, and its
// stored records. The package name in the schemas carries the version.
package pb

// MaxSlots bounds the changes that a session has in flight.
const MaxSlots = 1 << 15

// Changes reports whether running the request twice could differ from running it once.
func (r *Request) Changes() bool {
	switch r.Op.(type) {
	case *Request_Create, *Request_Commit, *Request_Remove, *Request_Rename, *Request_Link,
		*Request_SetAttr, *Request_Fallocate, *Request_Clone, *Request_SetXattr, *Request_AllocateBlock:
		return true
	}
	return false
}

// StoresData reports whether the request is part of getting buffered bytes stored.
// Other clients may be waiting for that, so it must never queue behind other requests.
func (r *Request) StoresData() bool {
	switch r.Op.(type) {
	case *Request_Commit, *Request_AllocateBlock, *Request_SealBlock, *Request_ReleaseBlock:
		return true
	}
	return false
}

// NewName returns the name that the request would give an inode, or a dir of zero.
func (r *Request) NewName() (dir uint64, name []byte) {
	switch op := r.Op.(type) {
	case *Request_Create:
		return op.Create.GetDir(), op.Create.GetName()
	case *Request_Link:
		return op.Link.GetDir(), op.Link.GetName()
	case *Request_Rename:
		return op.Rename.GetToDir(), op.Rename.GetToName()
	}
	return 0, nil
}
