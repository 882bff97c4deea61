//go:build !soak

package install_test

// providePackage spares the time that building one takes: its files are there already, and apt does nothing.
func providePackage(machines []*machine) {
	makeInstall("/usr", machines...)
	machines[0].run(`ln -s /bin/true bin/apt`)
	for _, m := range machines {
		m.run(`systemd-sysusers dfs.conf`)
	}
}
