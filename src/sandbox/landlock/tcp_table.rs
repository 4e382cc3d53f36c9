//! What the kernel tells of the machine's TCP sockets.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use rustix::io::Errno;
use socket2::{Socket, Type};

/// The kernel's numbers for two states of a socket.
pub(super) const CONNECTING: u8 = 2;
const LISTENING: u8 = 10;

struct TcpSocket {
    state: u8,
    port: u16,
    inode: u64,
}

/// The inodes of the sockets that listen on this port, at any address.
pub(super) fn listening_on(port: u16) -> io::Result<Vec<u64>> {
    let sockets = in_states(1 << LISTENING)?.into_iter();
    let on_port = sockets.filter(|socket| socket.port == port);
    Ok(on_port.map(|socket| socket.inode).collect())
}

/// A socket that is neither listening, connecting nor connected has no state.
pub(super) fn state(inode: u64) -> io::Result<Option<u8>> {
    const UP_TO_CLOSING: u32 = (1 << 12) - 1;
    let mut sockets = in_states(UP_TO_CLOSING)?.into_iter();
    let found = sockets.find(|socket| socket.inode == inode);
    Ok(found.map(|socket| socket.state))
}

/// `states` has a bit for each state. Reading `/proc` takes milliseconds, since the kernel walks
/// its whole table of connections, so that serves only where netlink does not answer.
fn in_states(states: u32) -> io::Result<Vec<TcpSocket>> {
    let mut sockets = Vec::new();
    for (family, table) in [
        (libc::AF_INET, "/proc/net/tcp"),
        (libc::AF_INET6, "/proc/net/tcp6"),
    ] {
        // A machine with no IPv6 lacks its table.
        if family == libc::AF_INET || std::fs::exists(table)? {
            sockets.extend(ask_netlink(family, states).or_else(|_| read_table(table, states))?);
        }
    }
    Ok(sockets)
}

/// The layouts are `nlmsghdr`, and after it `inet_diag_req_v2` or `inet_diag_msg`.
fn ask_netlink(family: i32, states: u32) -> io::Result<Vec<TcpSocket>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST_LENGTH: usize = 72;
    let mut request = [0; REQUEST_LENGTH];
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    request[..4].copy_from_slice(&(REQUEST_LENGTH as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&flags.to_ne_bytes());
    request[16..18].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
    request[20..24].copy_from_slice(&states.to_ne_bytes());
    let protocol = Some(libc::NETLINK_SOCK_DIAG.into());
    let mut kernel = Socket::new(libc::AF_NETLINK.into(), Type::DGRAM, protocol)?;
    kernel.send(&request)?;

    let mut sockets = Vec::new();
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let length = kernel.read(&mut buffer)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            match u16::from_ne_bytes(field(rest, 4)?) {
                SOCK_DIAG_BY_FAMILY => sockets.push(TcpSocket {
                    state: u8::from_ne_bytes(field(rest, 17)?),
                    port: u16::from_be_bytes(field(rest, 20)?),
                    inode: u32::from_ne_bytes(field(rest, 84)?).into(),
                }),
                // The last message holds an error's number, or zero.
                kind if i32::from(kind) == libc::NLMSG_DONE && field::<4>(rest, 16)? == [0; 4] => {
                    return Ok(sockets);
                }
                _ => return Err(Errno::PROTO.into()),
            }
            let length = u32::from_ne_bytes(field(rest, 0)?) as usize;
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn field<const N: usize>(message: &[u8], offset: usize) -> io::Result<[u8; N]> {
    let bytes = message.get(offset..).and_then(<[u8]>::first_chunk);
    Ok(*bytes.ok_or(Errno::PROTO)?)
}

fn read_table(table: &str, states: u32) -> io::Result<Vec<TcpSocket>> {
    let mut sockets = Vec::new();
    for line in BufReader::new(File::open(table)?).lines().skip(1) {
        let socket = parse_line(&line?).ok_or(Errno::PROTO)?;
        if states & (1 << socket.state) != 0 {
            sockets.push(socket);
        } else if states == 1 << LISTENING {
            // The listeners come first, and the rest of the table can be very long.
            break;
        }
    }
    Ok(sockets)
}

fn parse_line(line: &str) -> Option<TcpSocket> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else {
        return None;
    };
    Some(TcpSocket {
        state: u8::from_str_radix(state, 16).ok()?,
        port: u16::from_str_radix(local.split_once(':')?.1, 16).ok()?,
        inode: inode.parse().ok()?,
    })
}
