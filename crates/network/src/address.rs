//! Which addresses a listed name may lead to.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;

/// IANA's ranges for special purposes, and the address at which Azure serves its machines.
const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 \
    192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    2001::/23 2001:db8::/32 2002::/16 3fff::/20";

pub fn is_public(address: IpAddr) -> bool {
    static RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
        let ranges = SPECIAL.split(' ').map(str::parse);
        ranges.collect::<Result<_, _>>().expect("they are ranges")
    });
    match address.to_canonical() {
        // A network with only IPv6 reaches IPv4 through this prefix.
        IpAddr::V6(it) if it.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(it.to_bits() as u32).into())
        }
        IpAddr::V6(it) if it.segments()[0] >> 13 != 1 => false,
        address => !RANGES.iter().any(|it| it.contains(&address)),
    }
}

#[test]
fn g8_a_private_address_is_one_in_any_spelling() {
    let private = "0.0.0.0 127.8.8.8 10.1.2.3 172.31.0.1 192.168.0.1 169.254.169.254 100.100.100.200 168.63.129.16 \
        255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1 \
        fe80::1 fd00:ec2::254 ff02::1";
    for (addresses, expected) in [
        (private, false),
        (
            "1.1.1.1 172.32.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101",
            true,
        ),
    ] {
        for address in addresses.split(' ') {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}
