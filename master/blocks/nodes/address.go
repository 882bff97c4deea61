package nodes

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// Local lists the addresses of the master's own host.
type Local []netip.Addr

// Host names the host that has an address. All addresses of the master's host
// give the same name, so that a peer is placed however it connects.
func (l Local) Host(addr netip.Addr) netip.Addr {
	addr = addr.Unmap().WithZone("")
	if !addr.IsLoopback() && !slices.Contains(l, addr) {
		return addr
	}
	return netip.IPv6Loopback()
}

// Outward returns an address of the same host that a master elsewhere does not take
// for its own, if there is one. IPv4 is preferred, since it changes less often.
func (l Local) Outward(addr netip.Addr) netip.Addr {
	if !addr.Unmap().IsLoopback() {
		return addr
	}
	for _, family := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		if i := slices.IndexFunc(l, func(a netip.Addr) bool { return family(a) && a.IsGlobalUnicast() }); i >= 0 {
			return l[i]
		}
	}
	return addr
}

// Resolve completes the address that a chunkd calling from peer advertises, and
// returns an address of its host. dialed is the HOST:PORT by which it called.
func Resolve(advertised, dialed string, peer netip.Addr) (address string, host netip.Addr, err error) {
	name, port, err := net.SplitHostPort(advertised)
	if err != nil {
		return "", host, fmt.Errorf("the chunkd's address is not HOST:PORT (see --advertise): %w", err)
	}
	ip, err := netip.ParseAddr(name)
	wildcard := name == "" || ip.IsUnspecified()
	master, _, _ := net.SplitHostPort(dialed)
	switch {
	case wildcard && peer.Unmap().IsLoopback() && isName(master):
		// Debian resolves a host's own name to a loopback address. Elsewhere that name still leads here.
		return net.JoinHostPort(master, port), peer, nil
	case wildcard:
		return net.JoinHostPort(peer.Unmap().String(), port), peer, nil
	case err != nil || ip.IsLoopback():
		return advertised, peer, nil
	}
	return advertised, ip, nil
}

func isName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil && host != "" && host != "localhost"
}

// IsLoopback reports whether a HOST:PORT leads to whatever host dials it.
func IsLoopback(address string) bool {
	name, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(name)
	return ip.IsLoopback() || name == "localhost"
}

// ReachableFrom reports whether the node's address may mean anything on a host.
// Only the leader that it attends can tell that it does not.
func (n Node) ReachableFrom(host netip.Addr) bool {
	return !n.Loopback || !n.Connected || n.Host == host
}
