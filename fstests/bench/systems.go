package main

import (
	"fmt"
	"os"
	"os/exec"
)

const copies = 3

// system is a column of the table.
type system struct {
	name string
	peer bool
	// programs must be on PATH.
	programs []string
	// start returns the operands for `dfs bench`.
	start func(*turn) []string
}

var systems = []system{
	{name: "dfs", start: func(t *turn) []string { return mountDFS(t, loopback) }},
	{name: "dfs-tls", start: func(t *turn) []string { return mountDFS(t, remote) }},
	{name: "dfs-library", start: libraryDFS},
	{name: "moosefs", peer: true, programs: []string{"mfsmaster", "mfschunkserver", "mfsmount", "mfssetgoal", "mfsfileinfo"}, start: mountMooseFS},
	{name: "seaweedfs", peer: true, programs: []string{"weed"}, start: mountSeaweedFS},
	{name: "glusterfs", peer: true, programs: []string{"glusterd", "gluster", "glusterfs"}, start: mountGlusterFS},
}

func names(list []system) (names []string) {
	for _, s := range list {
		names = append(names, s.name)
	}
	return names
}

func (s system) installed() error {
	for _, program := range s.programs {
		if _, err := exec.LookPath(program); err != nil {
			return err
		}
	}
	return nil
}

// startDFS returns the master's address. Off loopback all traffic is encrypted.
func startDFS(t *turn, host string) string {
	master := host + ":7400"
	t.do(func() error { return os.Setenv("DFS_MASTER", master) })
	t.do(func() error { return os.Setenv("DFS_KEY_FILE", t.path("key")) })
	t.run(t.dfs, "keygen", "key")
	t.daemon(t.dfs, "master", "--dir", "master", "--listen", master)
	for i := range copies {
		t.daemon(t.dfs, "chunkd", "--dir", fmt.Sprint("chunkd", i), "--listen", fmt.Sprint(host, ":", 7401+i))
	}
	t.await("the chunkds", func() error { return expectOutput(fmt.Sprint(`"live_chunkds": `, copies), t.dfs, "status", "--json") })
	return master
}

func mountDFS(t *turn, host string) []string {
	master := startDFS(t, host)
	t.mountTwice(func(dir string) []string { return []string{t.dfs, "mount", "--foreground", master + ":/", dir} })
	return bothMounts
}

func libraryDFS(t *turn) []string {
	startDFS(t, loopback)
	return []string{"--library", "/"}
}

// mountMooseFS uses the remote address, since chunkservers refuse a loopback one.
func mountMooseFS(t *turn) []string {
	configure := func(dir string, settings ...string) string {
		t.mkdir(dir)
		t.write(dir+".cfg", append(settings, "WORKING_USER = root", "WORKING_GROUP = root", "DATA_PATH = "+t.path(dir))...)
		return t.path(dir + ".cfg")
	}
	t.write("exports", "* / rw,alldirs,maproot=0")
	config := configure("master", "EXPORTS_FILENAME = "+t.path("exports"))
	t.do(func() error { return os.WriteFile("master/metadata.mfs", []byte("MFSM NEW"), 0o644) })
	t.daemon("mfsmaster", "-f", "-c", config)
	t.awaitPort(remote + ":9421")
	for i := range copies {
		disk := t.path(fmt.Sprint("disk", i))
		t.mkdir(disk)
		t.write(disk+".list", disk)
		t.daemon("mfschunkserver", "-f", "-c", configure(fmt.Sprint("chunkserver", i),
			"MASTER_HOST = "+remote, "HDD_CONF_FILENAME = "+disk+".list", fmt.Sprint("CSSERV_LISTEN_PORT = ", 9422+i)))
	}
	t.mountTwice(func(dir string) []string { return []string{"mfsmount", "-f", "-H", remote, dir} })
	t.run("mfssetgoal", fmt.Sprint(copies), "a")
	t.await("the chunkservers", func() error {
		if err := os.WriteFile("a/probe", []byte{1}, 0o644); err != nil {
			return err
		}
		defer os.Remove("a/probe")
		return expectOutput(fmt.Sprint("copy ", copies), "mfsfileinfo", "a/probe")
	})
	return bothMounts
}

func mountSeaweedFS(t *turn) []string {
	const master, filer, ip = "-master=" + loopback + ":9333", loopback + ":8888", "-ip=" + loopback
	t.mkdir("master", "filer")
	// Replication 002 is two more copies in the same rack.
	t.daemon("weed", "master", ip, "-mdir=master", "-peers=none", "-defaultReplication=002")
	for i := range copies {
		dir := fmt.Sprint("volume", i)
		t.mkdir(dir)
		t.daemon("weed", "volume", ip, master, "-dir="+dir, "-max=16", fmt.Sprint("-port=", 8080+i))
	}
	t.daemon("weed", "filer", ip, master, "-defaultStoreDir=filer")
	t.awaitPort(loopback + ":18888") // The filer's gRPC port.
	t.mountTwice(func(dir string) []string {
		t.mkdir(dir + "-cache")
		return []string{"weed", "mount", "-filer=" + filer, "-dir=" + dir, "-cacheDir=" + dir + "-cache"}
	})
	return bothMounts
}

func mountGlusterFS(t *turn) []string {
	for _, dir := range []string{"/run", "/var/lib/glusterd", "/var/log/glusterfs"} {
		t.hide(dir)
	}
	t.daemon("glusterd", "--no-daemon")
	t.awaitPort(remote + ":24007")
	create := []string{"gluster", "--mode=script", "volume", "create", "bench", "replica", fmt.Sprint(copies)}
	for i := range copies {
		create = append(create, fmt.Sprint(remote, ":", t.path("brick"), i))
	}
	t.awaitSuccess(append(create, "force")...)
	t.run("gluster", "--mode=script", "volume", "start", "bench")
	t.mountTwice(func(dir string) []string {
		return []string{"glusterfs", "--no-daemon", "--volfile-server=" + remote, "--volfile-id=bench", dir}
	})
	return bothMounts
}
