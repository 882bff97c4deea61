package options

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestApply(t *testing.T) {
	o := Default(0)
	require.True(t, o.AllowOther)
	require.False(t, Default(1000).AllowOther)
	require.NoError(t, o.Apply(`defaults,rw,ro,nosuid,suid,relatime,noatime,,nodev,_netdev,nofail,noauto,user=ann,x-systemd.automount,`+
		`key="/a,b",log=/l,memory=1GiB,connect_timeout=5,noallow_other`, false))
	require.Equal(t, Options{
		Flags: unix.MS_RDONLY | unix.MS_NOATIME | unix.MS_NODEV, KeyFile: "/a,b", LogFile: "/l", Memory: 1 << 30, ConnectTimeout: 5 * time.Second,
	}, o)
}

func TestBadOptionsAreNamed(t *testing.T) {
	for bad, forgiven := range map[string]bool{
		"colour=red": true, "ro=1": true, "key": false, "memory=lots": false, "memory=1": false, "memory=15EiB": false,
		"connect_timeout=": false, "connect_timeout=-1s": false,
	} {
		var o Options
		require.ErrorContains(t, o.Apply("ro,"+bad, false), bad)
		require.Equal(t, forgiven, o.Apply(bad, true) == nil, bad)
	}
}

func TestParseSource(t *testing.T) {
	for text, want := range map[string]Source{
		"a:/":           {Masters: []string{"a:7400"}, Path: "/"},
		"a:1,b:/x:/y/":  {Masters: []string{"a:1", "b:7400"}, Path: "/x:/y"},
		"[::1]:2:/../x": {Masters: []string{"[::1]:2"}, Path: "/x"},
		"a:3":           {Masters: []string{"a:3"}, Path: "/"},
		"a:":            {Masters: []string{"a:7400"}, Path: "/"},
		":/x":           {Path: "/x"},
	} {
		got, err := ParseSource(text)
		require.NoError(t, err)
		want.Text = text
		require.Equal(t, want, got)
	}
	for _, bad := range []string{"", "/mnt", "a:x", "a,,b:/"} {
		_, err := ParseSource(bad)
		require.ErrorContains(t, err, "MASTERS:/PATH", bad)
	}
}
