package fsck

import (
	"maps"
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// checkAncestry compares what an inode records of its parents with one of its entries.
func checkAncestry(found *findings, ns *namespace.Tx, e *pb.Entry, n *pb.Inode) {
	found.expect(ns.HasParent(n, e.Dir), "it does not record this directory as a parent")
	found.expect(!posix.IsDir(n) || string(n.Name) == string(e.Name), "it records the name %q", n.Name)
}

// checkCharge compares an inode that has names with its parents.
func checkCharge(ns *namespace.Tx, n *pb.Inode) (found findings) {
	if n.GetNlink() == 0 || n.Ino == posix.RootIno {
		return nil
	}
	var names uint64
	quotas := map[uint64]bool{}
	for parent, count := range ns.Parents(n) {
		names += count
		if dir, err := ns.Peek(parent); err == nil {
			for _, id := range namespace.HandedDown(dir) {
				quotas[id] = true
			}
		}
	}
	found.expect(names == uint64(tallyOf(n).links), "it should have %d names, and records parents for %d", tallyOf(n).links, names)
	found.expect(slices.Equal(slices.Sorted(maps.Keys(quotas)), n.Quotas) || ns.Counting(), "it does not list the quotas that it is under")
	found.expect(len(n.Quotas) == 0 || n.Charged && n.ChargedBytes == namespace.Weight(n), "its quotas do not count its bytes")
	found.expect(n.Quota == 0 || ns.Quota(n.Quota).GetDir() == n.Ino, "its quota has no record")
	return found
}

// checkQuotas checks each inode's parents and quotas, and each quota's usage.
func (c *checker) checkQuotas() {
	suspects := map[uint64]*pb.Quota{}
	c.scanAll(kv.Quotas.Key(), func(ns *namespace.Tx, key, value []byte) {
		if q := new(pb.Quota); kv.Decode(ns.KV, key, value, q) {
			suspects[kv.Number(key, 0)] = q
		}
	}, func() {})
	var problems map[uint64]findings
	for round := 0; round == 0 || round <= repeats && len(suspects) > 0; round++ {
		problems = c.compareQuotas(suspects, c.sumCharges(round == 0))
	}
	for id, found := range problems {
		var name string
		c.step(func(ns *namespace.Tx) { name, _ = ns.Path(suspects[id].Dir) }) // the inode is named in any case
		c.note(name, suspects[id].Dir, found)
	}
}

// sumCharges adds up, for each quota, the inodes that list it.
func (c *checker) sumCharges(check bool) map[uint64]*pb.Quota {
	sums := map[uint64]*pb.Quota{}
	var spilled []uint64 // their parents take a scan of their own
	c.scanAll(kv.Inodes.Key(), func(ns *namespace.Tx, key, value []byte) {
		n := new(pb.Inode)
		switch {
		case !kv.Decode(ns.KV, key, value, n) || !check:
		case n.SpilledParents > 0:
			spilled = append(spilled, n.Ino)
		default:
			c.note("", n.Ino, checkCharge(ns, n))
		}
		for _, id := range n.Quotas {
			if sums[id] == nil {
				sums[id] = new(pb.Quota)
			}
			if n.Charged {
				sums[id].Bytes += n.ChargedBytes
				sums[id].Files++
			}
		}
	}, func() {
		for _, ino := range spilled {
			c.step(func(ns *namespace.Tx) {
				n, _ := ns.Peek(ino)
				c.note("", ino, checkCharge(ns, n))
			})
		}
		spilled = nil
	})
	return sums
}

// compareQuotas acquits the suspects that are right, or have changed meanwhile.
func (c *checker) compareQuotas(suspects, sums map[uint64]*pb.Quota) map[uint64]findings {
	problems := map[uint64]findings{}
	for id, before := range suspects {
		var found findings
		c.step(func(ns *namespace.Tx) {
			if q, sum := ns.Quota(id), sums[id]; q != nil && q.Changes == before.Changes {
				dir, _ := ns.Peek(q.Dir)
				found.expect(dir.GetQuota() == id, "quota %d belongs to no directory", id)
				found.expect(q.Bytes == sum.GetBytes() && q.Files == sum.GetFiles(),
					"its quota counts %d bytes in %d files, and there are %d in %d", q.Bytes, q.Files, sum.GetBytes(), sum.GetFiles())
			}
		})
		if len(found) > 0 {
			problems[id] = found
		} else {
			delete(suspects, id)
		}
	}
	return problems
}
