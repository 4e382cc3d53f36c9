//! Sockets. The sandbox shares the machine's network, but may connect only to its own servers, to
//! sockets in the folders that it is shown, and to what its policy opens.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, Socket, Type};

use super::Warden;
use super::call::{Answer, Call, handle_path, proc_field};
use super::ruleset::Right;
use crate::types::LOCALHOST_ADDRESSES;

const TYPE_FLAGS: i32 = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
/// How long a caller that does not want to wait is kept waiting. Some ask whether they are
/// connected by connecting again, which would start anew each time.
const BRIEFLY: Duration = Duration::from_millis(500);

impl Warden {
    /// A datagram can name its destination as it is sent, where the warden does not see it. So
    /// there is no UDP without the whole network, and no Unix datagram at all.
    pub(super) fn socket(&self, call: &Call) -> io::Result<Answer> {
        let (domain, flags, protocol) = (call.int(0), call.int(1), call.int(2));
        match (domain, flags & !TYPE_FLAGS, protocol) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET, _) => Ok(Answer::Proceed),
            // This is how a program lists the machine's addresses.
            (AF_NETLINK, _, libc::NETLINK_ROUTE) => Ok(Answer::Proceed),
            (AF_INET | AF_INET6, SOCK_STREAM | SOCK_DGRAM, _) if self.is_online => {
                Ok(Answer::Proceed)
            }
            (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {
                let socket = Socket::new(domain.into(), Type::STREAM, None)?;
                socket.set_nonblocking(flags & libc::SOCK_NONBLOCK != 0)?;
                // A server that listens on every address must not be reached from another machine.
                // Only root's powers could choose another device afterwards.
                socket.bind_device(Some(b"lo"))?;
                let inode = rustix::fs::fstat(&socket)?.st_ino;
                let mut own = self.own_sockets.lock().expect("nothing panics with it");
                own.insert(inode);
                Ok(Answer::Descriptor {
                    file: socket.into(),
                    closes_on_exec: flags & libc::SOCK_CLOEXEC != 0,
                })
            }
            _ => Err(Errno::ACCESS.into()),
        }
    }

    pub(super) fn socket_pair(&self, call: &Call) -> io::Result<Answer> {
        match (call.int(0), call.int(1) & !TYPE_FLAGS) {
            (AF_UNIX, SOCK_STREAM | SOCK_SEQPACKET) => Ok(Answer::Proceed),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    /// Binding to an IPv6 address with a scope moves the socket to that scope's device. This is the
    /// one check that a caller's second thread could outrun, since the warden cannot bind for it.
    pub(super) fn bind(&self, call: &Call) -> io::Result<Answer> {
        let length = size_of::<libc::sockaddr_in6>();
        if !self.is_online && call.int(2) as usize >= length {
            let address = call.read(call.argument(1), length)?;
            let is_ipv6 = address.starts_with(&(AF_INET6 as u16).to_ne_bytes());
            if is_ipv6 && !address.ends_with(&[0; 4]) {
                return Err(Errno::ADDRNOTAVAIL.into());
            }
        }
        Ok(Answer::Proceed)
    }

    /// The warden cannot borrow the caller's socket, since Docker forbids `pidfd_getfd`. So it
    /// connects a new one, and puts that in its place.
    pub(super) fn connect(&self, call: &Call) -> io::Result<Answer> {
        let number = call.int(0);
        let length = (call.int(2) as usize).min(size_of::<libc::sockaddr_un>());
        let address = call.read(call.argument(1), length)?;
        let (family, address) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        let flags = proc_field(&call.proc(&format!("fdinfo/{number}")), "flags")?;
        let flags = i32::from_str_radix(&flags, 8).map_err(|_| Errno::BADF)?;
        let waits = flags & libc::O_NONBLOCK == 0;
        let kind = type_of(call, number)?;

        let (socket, result) = match u16::from_ne_bytes(*family).into() {
            AF_UNIX => {
                let file = self.pin_shown_socket(call, address)?;
                let socket = Socket::new(Domain::UNIX, kind, None)?;
                socket.set_nonblocking(!waits)?;
                socket.connect(&SockAddr::unix(handle_path(&file))?)?;
                (socket, Ok(()))
            }
            family => {
                let address = parse_address(family, address).ok_or(Errno::AFNOSUPPORT)?;
                self.check_reach(address)?;
                let socket = Socket::new(Domain::for_address(address), kind, None)?;
                let result = if waits {
                    socket.connect(&address.into())
                } else {
                    socket.connect_timeout(&address.into(), BRIEFLY)
                };
                match &result {
                    Err(error) if waits || error.kind() != io::ErrorKind::TimedOut => {
                        return result.map(|()| Answer::Done(0));
                    }
                    _ => {}
                }
                socket.set_nonblocking(!waits)?;
                // The options of the caller's socket are lost, and this is the one that shows.
                let _ = socket.set_tcp_nodelay(true);
                (socket, result.map_err(|_| Errno::INPROGRESS))
            }
        };
        call.replace(number, &socket, flags)?;
        result?;
        Ok(Answer::Done(0))
    }

    /// An abstract name starts with a NUL, and so is no path and is not found.
    fn pin_shown_socket(&self, call: &Call, address: &[u8]) -> io::Result<OwnedFd> {
        let path = address.split(|byte| *byte == 0).next().unwrap_or_default();
        let file = call.pin_path(libc::AT_FDCWD, OsStr::from_bytes(path).as_ref(), 0)?;
        match self.rights.at(&handle_path(&file).read_link()?) {
            Right::Nothing => Err(Errno::NOENT.into()),
            _ => Ok(file),
        }
    }

    fn check_reach(&self, address: SocketAddr) -> io::Result<()> {
        let host = address.ip().to_canonical();
        if self.is_online {
            Ok(())
        } else if !host.is_unspecified() && !LOCALHOST_ADDRESSES.contains(&host) {
            Err(Errno::NETUNREACH.into())
        } else if self.open_ports.contains(&address.port()) || self.is_own_port(address.port())? {
            Ok(())
        } else {
            Err(Errno::CONNREFUSED.into())
        }
    }

    /// Whether the sandbox listens on this port, and nothing else does at any address.
    fn is_own_port(&self, port: u16) -> io::Result<bool> {
        let mut listeners = listening_on("/proc/net/tcp", port)?;
        // A machine with no IPv6 lacks this table.
        if std::fs::exists("/proc/net/tcp6")? {
            listeners.extend(listening_on("/proc/net/tcp6", port)?);
        }
        let own = self.own_sockets.lock().expect("nothing panics with it");
        Ok(!listeners.is_empty() && listeners.iter().all(|inode| own.contains(inode)))
    }
}

fn type_of(call: &Call, descriptor: i32) -> io::Result<Type> {
    let mut name = [0; 32];
    let link = call.link_to(descriptor);
    rustix::fs::getxattr(link, "system.sockprotoname", &mut name[..])
        .map_err(|_| Errno::NOTSOCK)?;
    match name.split(|byte| *byte == 0).next().unwrap_or_default() {
        b"TCP" | b"TCPv6" | b"UNIX-STREAM" => Ok(Type::STREAM),
        b"UDP" | b"UDPv6" => Ok(Type::DGRAM),
        b"UNIX" => Ok(Type::SEQPACKET),
        _ => Err(Errno::ACCESS.into()),
    }
}

/// Reads what follows the family in a `sockaddr_in` or a `sockaddr_in6`.
fn parse_address(family: i32, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let host: IpAddr = match family {
        AF_INET => (*rest.first_chunk::<4>()?).into(),
        AF_INET6 => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some((host, u16::from_be_bytes(*port)).into())
}

/// The inodes of the sockets in one of the kernel's tables that listen on this port.
fn listening_on(table: &str, port: u16) -> io::Result<Vec<u64>> {
    const LISTENING: &str = "0A";
    let ending = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for line in BufReader::new(File::open(table)?).lines().skip(1) {
        let line = line?;
        let fields: Vec<_> = line.split_whitespace().collect();
        // The listeners come first, and the rest of the table can be very long.
        let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else {
            break;
        };
        if local.ends_with(&ending) {
            inodes.push(inode.parse().map_err(io::Error::other)?);
        }
    }
    Ok(inodes)
}
