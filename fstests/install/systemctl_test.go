package install_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/conffile"
)

// systemctl stands in for systemd, which the machines do not run. From a unit's file it
// takes the command, the user, the state directory and whether to wait for READY=1.
func systemctl(args []string) error {
	verb, units := args[0], args[1:]
	if len(units) > 0 && units[0] == "--now" {
		verb, units = verb+" --now", units[1:]
	}
	steps, known := map[string][]func(unit string) error{
		"start": {startUnit}, "enable --now": {startUnit}, "stop": {stopUnit}, "disable --now": {stopUnit},
		"restart": {stopUnit, startUnit}, "daemon-reload": nil,
	}[verb]
	if !known {
		return fmt.Errorf("the stand-in cannot %s", verb)
	}
	for _, unit := range units {
		for _, step := range steps {
			if err := step(strings.TrimSuffix(unit, ".service")); err != nil {
				return fmt.Errorf("%s: %w", unit, err)
			}
		}
	}
	return nil
}

// readUnit returns the settings under [Service], by names in lower case.
func readUnit(unit string) (map[string]string, error) {
	text, err := os.ReadFile("/usr/local/lib/systemd/system/" + unit + ".service")
	if errors.Is(err, fs.ErrNotExist) {
		text, err = os.ReadFile("/usr/lib/systemd/system/" + unit + ".service")
	}
	if err != nil {
		return nil, err
	}
	file, err := conffile.Parse(unit, string(text))
	if err != nil {
		return nil, err
	}
	service := map[string]string{}
	for _, setting := range file[slices.IndexFunc(file, func(s conffile.Section) bool { return s.Name == "service" })].Settings {
		service[setting.Name] = setting.Value
	}
	return service, nil
}

func startUnit(unit string) error {
	service, err := readUnit(unit)
	if err != nil {
		return err
	}
	socket := filepath.Join("/run", unit+".notify")
	notices, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		return err
	}
	defer os.Remove(socket)
	if err := os.Chmod(socket, 0o666); err != nil {
		return err
	}
	daemon := exec.Command("bash", "-ec", `exec &>>"/var/log/$1.log"
		[[ -z $3 ]] || install -d -m 700 -o "$2" "/var/lib/$3"
		echo $$ >"/run/$1.pid"
		exec setpriv --reuid "$2" --regid "$2" --init-groups --no-new-privs `+service["execstart"],
		"bash", unit, service["user"], service["statedirectory"])
	daemon.Dir, daemon.Env = "/", append(os.Environ(), "NOTIFY_SOCKET="+socket)
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := daemon.Start(); err != nil || service["type"] != "notify" {
		return err
	}
	go func() {
		_ = daemon.Wait() // Its log says why.
		notices.Close()
	}()
	defer time.AfterFunc(cluster.Patience, func() { notices.Close() }).Stop()
	notice := make([]byte, 4096)
	n, _, _ := notices.ReadFrom(notice) // An error leaves it empty.
	if string(notice[:n]) != "READY=1" {
		return errors.New("did not become ready")
	}
	return nil
}

func stopUnit(unit string) error {
	file := filepath.Join("/run", unit+".pid")
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	for syscall.Kill(pid, 0) == nil {
		time.Sleep(20 * time.Millisecond)
	}
	return os.Remove(file)
}
