//! Sockets. The sandbox shares the machine's network, but may connect only to its own servers, to
//! sockets in the folders that it is shown, and to what its policy opens.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::MutexGuard;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};

use super::call::{Ruling, Syscall, handle_path, proc_field};
use super::ruleset::{GUARDS_BINDING, Right};
use super::{Warden, tcp_table};
use crate::types::LOCALHOST_ADDRESSES;

const TYPE_FLAGS: i32 = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
/// The levels and names of the options by which a connection would go by way of another address
/// than the one that was checked, or start long after the check.
pub(super) const DIVERTING_OPTIONS: [(i32, i32); 4] = [
    (libc::IPPROTO_IP, libc::IP_OPTIONS),
    (libc::IPPROTO_IPV6, libc::IPV6_RTHDR),
    (libc::IPPROTO_IPV6, libc::IPV6_2292PKTOPTIONS),
    (libc::IPPROTO_TCP, libc::TCP_FASTOPEN_CONNECT),
];

/// The sockets that the warden has made for the sandbox, each known by its inode.
#[derive(Default)]
pub(super) struct OwnSockets {
    made: HashSet<u64>,
    /// The TCP sockets that have begun to connect.
    dialled: HashSet<u64>,
    /// The warden cannot borrow a caller's socket, since Docker forbids `pidfd_getfd`. So it keeps a
    /// copy, with the link in `/proc` to the caller's descriptor, until the socket connects or
    /// listens. After that, a copy would keep it from closing.
    copies: HashMap<u64, (Socket, PathBuf)>,
}

impl OwnSockets {
    fn take_copy(&mut self, inode: u64) -> Option<Socket> {
        self.copies.remove(&inode).map(|(socket, _)| socket)
    }

    /// Drops the copies of what callers have closed, which frees the ports that those were bound to.
    fn drop_closed(&mut self) {
        self.copies
            .retain(|inode, (_, link)| link.metadata().is_ok_and(|open| open.ino() == *inode));
    }
}

impl Warden {
    /// A datagram can name its destination as it is sent, where the warden does not see it. So
    /// there is no UDP without the whole network, and no Unix datagram at all.
    pub(super) fn socket(&self, call: &Syscall) -> io::Result<Ruling> {
        let (domain, flags, protocol) = (call.int(0), call.int(1), call.int(2));
        let kind = flags & !TYPE_FLAGS;
        match (domain, kind, protocol) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, _)
            | (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {}
            // This is how a program lists the machine's addresses.
            (AF_NETLINK, _, libc::NETLINK_ROUTE) => return Ok(Ruling::Proceed),
            (AF_INET | AF_INET6, SOCK_STREAM | SOCK_DGRAM, _) if self.is_online => {
                return Ok(Ruling::Proceed);
            }
            _ => return Err(Errno::ACCESS.into()),
        }
        self.sockets().drop_closed();
        let socket = self.new_socket(domain.into(), kind.into(), flags)?;
        let number = call.add_descriptor(&socket, 0, 0, flags)?;
        self.keep_copy(call, number, socket)?;
        Ok(Ruling::Done(number.into()))
    }

    fn new_socket(&self, domain: Domain, kind: Type, flags: i32) -> io::Result<Socket> {
        // Binding to an IPv6 address with a scope moves a socket to that scope's device. Only
        // Landlock can keep a caller from that, so without its help there is no IPv6.
        if domain == Domain::IPV6 && !self.is_online && self.abi < GUARDS_BINDING {
            return Err(Errno::AFNOSUPPORT.into());
        }
        let socket = Socket::new(domain, kind, None)?;
        socket.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        if domain != Domain::UNIX && !self.is_online {
            // A server that listens on every address must not be reached from another machine.
            // Only root's powers could choose another device afterwards.
            socket.bind_device(Some(b"lo"))?;
            self.sockets().made.insert(inode_of(&socket)?);
        }
        Ok(socket)
    }

    fn sockets(&self) -> MutexGuard<'_, OwnSockets> {
        self.own_sockets.lock().expect("nothing panics with it")
    }

    fn keep_copy(&self, call: &Syscall, number: i32, socket: Socket) -> io::Result<()> {
        // The calling thread may end before its process uses the socket.
        let process = proc_field(&call.proc("status"), "Tgid")?;
        let link = format!("/proc/{process}/fd/{number}").into();
        self.sockets()
            .copies
            .insert(inode_of(&socket)?, (socket, link));
        Ok(())
    }

    /// For a caller's socket of which there is no copy: puts a new one in its place.
    fn replace_socket(&self, call: &Syscall, domain: Domain, kind: Type) -> io::Result<Socket> {
        let number = call.int(0);
        let flags = proc_field(&call.proc(&format!("fdinfo/{number}")), "flags")?;
        let flags = i32::from_str_radix(&flags, 8).map_err(|_| Errno::BADF)?;
        let socket = self.new_socket(domain, kind, flags)?;
        call.add_descriptor(&socket, libc::SECCOMP_ADDFD_FLAG_SETFD, number, flags)?;
        Ok(socket)
    }

    pub(super) fn socket_pair(&self, call: &Syscall) -> io::Result<Ruling> {
        match (call.int(0), call.int(1) & !TYPE_FLAGS) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET) => Ok(Ruling::Proceed),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    pub(super) fn set_option(&self, call: &Syscall) -> io::Result<Ruling> {
        if !self.is_online && DIVERTING_OPTIONS.contains(&(call.int(1), call.int(2))) {
            return Err(Errno::NOPROTOOPT.into());
        }
        Ok(Ruling::Proceed)
    }

    /// The warden binds a TCP socket itself, and leaves the address's scope out. If a second thread
    /// puts a TCP socket in the place of one whose call proceeds, Landlock refuses that call.
    pub(super) fn bind(&self, call: &Syscall) -> io::Result<Ruling> {
        self.sockets().drop_closed();
        let (domain, kind) = match kind_of_socket(call) {
            Ok((domain, kind)) if domain != Domain::UNIX && !self.is_online => (domain, kind),
            _ => return Ok(Ruling::Proceed),
        };
        let address = parse_address(&read_address(call)?).ok_or(Errno::AFNOSUPPORT)?;
        let copy = self.sockets().take_copy(callers_inode(call)?);
        let socket = copy.map_or_else(|| self.replace_socket(call, domain, kind), Ok)?;
        let result = socket.bind(&address.into());
        self.keep_copy(call, call.int(0), socket)?;
        result.map(|()| Ruling::Done(0))
    }

    pub(super) fn listen(&self, call: &Syscall) -> io::Result<Ruling> {
        let mut sockets = self.sockets();
        sockets.drop_closed();
        if let Ok(inode) = callers_inode(call) {
            sockets.take_copy(inode);
        }
        Ok(Ruling::Proceed)
    }

    /// A copy shares the caller's options and its place in `epoll`, and waits only if the caller's
    /// socket would.
    pub(super) fn connect(&self, call: &Syscall) -> io::Result<Ruling> {
        let (domain, kind) = kind_of_socket(call)?;
        let inode = callers_inode(call)?;
        let address = read_address(call)?;
        let copy = self.sockets().take_copy(inode);
        let socket = || copy.map_or_else(|| self.replace_socket(call, domain, kind), Ok);
        if domain == Domain::UNIX {
            let path = address.strip_prefix(&(AF_UNIX as u16).to_ne_bytes());
            let file = self.pin_shown_socket(call, path.ok_or(Errno::INVAL)?)?;
            socket()?.connect(&SockAddr::unix(handle_path(&file))?)?;
            return Ok(Ruling::Done(0));
        }
        if self.sockets().dialled.contains(&inode) {
            return Err(self.progress(inode)?.into());
        }
        let address = parse_address(&address).ok_or(Errno::AFNOSUPPORT)?;
        let address = SockAddr::from(self.check_reach(address)?);
        let socket = socket()?;
        let connect = || {
            let result = socket.connect(&address);
            result.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
        };
        // On loopback the outcome is mostly known at once, and a second call gives it.
        let result = match connect() {
            Err(Errno::INPROGRESS) => match connect() {
                Err(Errno::ALREADY) => Err(Errno::INPROGRESS),
                outcome => outcome,
            },
            outcome => outcome,
        };
        if kind == Type::STREAM && matches!(result, Ok(()) | Err(Errno::INPROGRESS)) {
            self.sockets().dialled.insert(inode_of(&socket)?);
        }
        result?;
        Ok(Ruling::Done(0))
    }

    /// The answer for a program that asks whether it is connected by connecting again.
    fn progress(&self, inode: u64) -> io::Result<Errno> {
        Ok(match tcp_table::state(inode)? {
            Some(tcp_table::CONNECTING) => Errno::ALREADY,
            Some(_) => Errno::ISCONN,
            None => {
                self.sockets().dialled.remove(&inode);
                Errno::CONNREFUSED
            }
        })
    }

    /// An abstract name starts with a NUL, and so is no path and is not found.
    fn pin_shown_socket(&self, call: &Syscall, address: &[u8]) -> io::Result<OwnedFd> {
        let path = address.split(|byte| *byte == 0).next().unwrap_or_default();
        let file = call.pin_path(libc::AT_FDCWD, OsStr::from_bytes(path).as_ref(), 0)?;
        match self.rights.at(&handle_path(&file).read_link()?) {
            Right::Nothing => Err(Errno::NOENT.into()),
            _ => Ok(file),
        }
    }

    /// Gives the address to connect to. The rest of 127.0.0.0/8 stays closed even on the sandbox's
    /// own ports, since a firewall can send it elsewhere: Docker sends 127.0.0.11:53 to its resolver.
    fn check_reach(&self, mut address: SocketAddr) -> io::Result<SocketAddr> {
        if self.is_online {
            return Ok(address);
        }
        // The kernel would take an unspecified address for the one that the socket is bound to.
        if address.ip().to_canonical().is_unspecified() {
            address.set_ip(match address.ip() {
                IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
                IpAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
            });
        }
        if !LOCALHOST_ADDRESSES.contains(&address.ip().to_canonical()) {
            Err(Errno::NETUNREACH.into())
        } else if self.open_ports.contains(&address.port()) || self.is_own_port(address.port())? {
            Ok(address)
        } else {
            Err(Errno::CONNREFUSED.into())
        }
    }

    /// Whether the sandbox listens on this port, and nothing else does at any address.
    fn is_own_port(&self, port: u16) -> io::Result<bool> {
        let listeners = tcp_table::listening_on(port)?;
        let own = &self.sockets().made;
        Ok(!listeners.is_empty() && listeners.iter().all(|inode| own.contains(inode)))
    }
}

fn inode_of(socket: &Socket) -> io::Result<u64> {
    Ok(rustix::fs::fstat(socket)?.st_ino)
}

/// The inode of the socket that is the call's first argument.
fn callers_inode(call: &Syscall) -> io::Result<u64> {
    Ok(call.link_to(call.int(0)).metadata()?.ino())
}

/// The domain and type of the socket that is the call's first argument.
fn kind_of_socket(call: &Syscall) -> io::Result<(Domain, Type)> {
    let mut name = [0; 32];
    let link = call.link_to(call.int(0));
    rustix::fs::getxattr(link, "system.sockprotoname", &mut name[..])
        .map_err(|_| Errno::NOTSOCK)?;
    match name.split(|byte| *byte == 0).next().unwrap_or_default() {
        b"TCP" => Ok((Domain::IPV4, Type::STREAM)),
        b"TCPv6" => Ok((Domain::IPV6, Type::STREAM)),
        b"UDP" => Ok((Domain::IPV4, Type::DGRAM)),
        b"UDPv6" => Ok((Domain::IPV6, Type::DGRAM)),
        b"UNIX-STREAM" => Ok((Domain::UNIX, Type::STREAM)),
        b"UNIX" => Ok((Domain::UNIX, Type::SEQPACKET)),
        _ => Err(Errno::ACCESS.into()),
    }
}

/// The address that a call to `bind` or `connect` names.
fn read_address(call: &Syscall) -> io::Result<Vec<u8>> {
    let length = (call.int(2) as usize).min(size_of::<libc::sockaddr_un>());
    call.read(call.argument(1), length)
}

/// Reads a `sockaddr_in`, or a `sockaddr_in6` but for its scope.
fn parse_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = bytes.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let host: IpAddr = match i32::from(u16::from_ne_bytes(*family)) {
        AF_INET => (*rest.first_chunk::<4>()?).into(),
        AF_INET6 => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some((host, u16::from_be_bytes(*port)).into())
}
