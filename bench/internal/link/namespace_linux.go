package link

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/vishvananda/netlink"
)

// Isolate makes cmd start in a network namespace of its own, in which it may
// call NewPackets.
func Isolate(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return nil
}

// NewPackets brings up loopback and a TUN device. It refuses any network
// namespace but a new one, so that it never changes the machine's network.
func NewPackets() (*Packets, error) {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return nil, fmt.Errorf("find loopback: %w", err)
	}
	if loopback.Attrs().Flags&net.FlagUp != 0 {
		return nil, errors.New("the network namespace is not a new one")
	}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return nil, fmt.Errorf("bring loopback up: %w", err)
	}

	tun := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: "bench0"},
		Mode:      netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true,
	}
	if err := netlink.LinkAdd(tun); err != nil {
		return nil, fmt.Errorf("create a TUN device: %w", err)
	}
	near := &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(NearHost), Mask: net.CIDRMask(30, 32)}}
	err = errors.Join(netlink.LinkSetMTU(tun, mtu), netlink.LinkSetTxQLen(tun, 10000), netlink.AddrAdd(tun, near), netlink.LinkSetUp(tun))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set the TUN device up: %w", err), tun.Fds[0].Close())
	}
	return reflectPackets(tun.Fds[0]), nil
}
