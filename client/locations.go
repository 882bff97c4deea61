package client

import (
	"github.com/dfs/dfs/internal/extent"
)

// BlockLocation says where a range of a file is stored.
type BlockLocation struct {
	Offset, Length int64
	Block          uint64
	// Addresses are those of the chunkds with a copy, nearest first.
	Addresses []string
}

// BlockLocations lists the stored ranges of the file in order, without its holes.
func (f *File) BlockLocations() (list []BlockLocation, err error) {
	if err = f.file.Remap(f.ctx); err == nil {
		err = f.file.Extents(f.ctx, 0, func(e extent.Extent) bool {
			if e.Block != 0 {
				list = append(list, BlockLocation{Offset: int64(e.Offset), Length: int64(e.Length), Block: e.Block})
			}
			return true
		})
	}
	if err != nil {
		return nil, f.fail("locate", err)
	}
	addresses := map[uint64][]string{}
	for i := range list {
		id := list[i].Block
		if addresses[id] == nil {
			block, err := f.client.fs.Locate(f.ctx, id)
			if err != nil {
				return nil, f.fail("locate", err)
			}
			for _, replica := range block.Replicas {
				addresses[id] = append(addresses[id], replica.Address)
			}
		}
		list[i].Addresses = addresses[id]
	}
	return list, nil
}
