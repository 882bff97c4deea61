// Package masters finds the leader among a cluster's masters.
package masters

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// DefaultPort is where a master listens unless told otherwise.
const DefaultPort = "7400"

var hostName = regexp.MustCompile(`^[\w.-]+$`)

// Parse turns "host[:port],..." into distinct host:port addresses.
func Parse(list string) ([]string, error) {
	if strings.TrimSpace(list) == "" {
		return nil, errors.New("no master address given")
	}
	var addrs []string
	for item := range strings.SplitSeq(list, ",") {
		addr, ok := parseAddress(strings.TrimSpace(item))
		if !ok {
			return nil, fmt.Errorf("bad master address %q: want HOST or HOST:PORT", item)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

func parseAddress(text string) (string, bool) {
	if _, err := netip.ParseAddr(text); err == nil {
		return net.JoinHostPort(text, DefaultPort), true
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		if host, port, err = net.SplitHostPort(text + ":" + DefaultPort); err != nil {
			return "", false
		}
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return "", false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), err == nil && number != 0
}
