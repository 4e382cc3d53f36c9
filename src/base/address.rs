//! Which IP addresses are not on the internet, or are this machine's own.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

/// Whether it lies in a range for private networks, for one link, or for one machine.
pub(crate) fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_private_v4(address),
        IpAddr::V6(address) => is_private_v6(address),
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    let is_reserved = matches!(
        address.octets(),
        // "This network", carriers' shared range, protocol assignments, multicast and beyond.
        [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [224..=255, ..]
    );
    is_reserved || address.is_private() || address.is_loopback() || address.is_link_local()
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 addresses stand for the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_private_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)))
        }
        [0x2000..0x4000, ..] => false,
        _ => true,
    }
}

/// Whether it is this machine's own, as a public address can be. The system is only asked for its
/// route: nothing is sent.
pub(crate) fn is_own(address: SocketAddr) -> bool {
    let any: IpAddr = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let source = UdpSocket::bind((any, 0)).and_then(|socket| {
        socket.connect(address)?;
        socket.local_addr()
    });
    source.is_ok_and(|source| source.ip() == address.ip())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_and_local_ranges_are_known_in_each_spelling() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.8.0.1 169.254.1.1 172.16.0.1 \
                       172.31.255.255 192.0.0.8 192.168.1.1 224.0.0.1 255.255.255.255 :: ::1 fd00::1 \
                       fe80::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 \
                       2002:7f00:1::";
        for address in private.split(' ') {
            assert!(is_private(address.parse().unwrap()), "{address}");
        }
        let public = "203.0.113.7 100.63.255.255 100.128.0.0 172.15.0.1 172.32.0.1 2001:db8::1 \
                      ::ffff:203.0.113.7 64:ff9b::cb00:7107";
        for address in public.split(' ') {
            assert!(!is_private(address.parse().unwrap()), "{address}");
        }
    }
}
