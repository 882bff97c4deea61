package nodes

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"

	"github.com/dfs/dfs/proto/pb"
)

// Admit says why a chunkd's directories may not be used in this cluster, and
// what the safe way out is. r.Address has been resolved.
func (t *Table) Admit(cluster uint64, r *pb.Registration, host netip.Addr) error {
	if r.GetCluster() != 0 && r.GetCluster() != cluster {
		return fmt.Errorf("the chunkd's data belongs to cluster %016x, but this master leads cluster %016x; nothing was deleted. "+
			"Check --master, and that the master runs on its own directory and not on an empty one. "+
			"To join this cluster instead, give the chunkd a new --dir", r.GetCluster(), cluster)
	}
	if t.Get(r.GetNode()).Record.GetRemoved() {
		return fmt.Errorf("chunkd %016x was removed from the cluster. Take it back with \"dfs node resume %016x\", "+
			"or give it a new --dir", r.GetNode(), r.GetNode())
	}
	for _, disk := range r.GetDisks() {
		if disk.GetId() != 0 {
			continue
		}
		for _, n := range t.All() {
			if err := n.missesDisk(r, t.Host(host), disk.GetPath()); err != nil {
				return err
			}
		}
	}
	return nil
}

// missesDisk fails if the empty directory at path is where n had a disk.
func (n Node) missesDisk(r *pb.Registration, host netip.Addr, path []byte) error {
	vanished := slices.ContainsFunc(n.Record.GetDisks(), func(known *pb.Disk) bool {
		return bytes.Equal(known.GetPath(), path) &&
			!slices.ContainsFunc(r.GetDisks(), func(d *pb.Disk) bool { return d.GetId() == known.GetId() })
	})
	if !vanished {
		return nil
	}
	const problem = "directory %q is empty, but chunkd %016x kept blocks there. If a disk failed to mount, mount it and start again. "
	if n.ID == r.GetNode() {
		return fmt.Errorf(problem+"If the disk is lost for good, start the chunkd once without this --dir", path, n.ID)
	}
	// Containers on one host may use the same path while both run. The host of a chunkd that
	// called an earlier leader over loopback is not known, but its address is.
	sameAddress := n.Record.GetAddress() == r.GetAddress()
	if n.Host == host && !n.Connected || sameAddress && (n.Host == host || !n.Loopback) {
		return fmt.Errorf(problem+"If its data is lost for good, run \"dfs node remove %016x\" first", path, n.ID, n.ID)
	}
	return nil
}
