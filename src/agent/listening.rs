//! Reads listening ports from `/proc`. Connecting to find out would count as a failed handshake.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::os::unix::fs::FileTypeExt;

const LISTEN: &str = "0A";

/// The listening TCP ports in the address family of `ip`.
pub fn ports(ip: IpAddr) -> BTreeSet<u16> {
    let table = if ip.is_ipv6() { "/proc/net/tcp6" } else { "/proc/net/tcp" };
    std::fs::read_to_string(table).unwrap_or_default().lines().filter_map(listening_port).collect()
}

/// A cheap test before `ports`: the TCP table takes milliseconds to read, however empty, and this takes microseconds.
pub fn may_have_a_socket(pid: u32) -> bool {
    let Ok(files) = std::fs::read_dir(format!("/proc/{pid}/fd")) else { return true };
    files.flatten().any(|file| std::fs::metadata(file.path()).is_ok_and(|opened| opened.file_type().is_socket()))
}

fn listening_port(line: &str) -> Option<u16> {
    let mut columns = line.split_whitespace().skip(1);
    let (local, _remote, state) = (columns.next()?, columns.next()?, columns.next()?);
    u16::from_str_radix(local.rsplit(':').next()?, 16).ok().filter(|_| state == LISTEN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_with_a_socket_is_never_ruled_out() {
        let _socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
        assert!(may_have_a_socket(std::process::id()) && may_have_a_socket(u32::MAX));
    }

    #[test]
    fn only_listening_sockets_count() {
        assert_eq!(listening_port("   0: 0501F40A:1194 00000000:0000 0A 00000000:00000000"), Some(4500));
        assert_eq!(listening_port("   1: 0501F40A:1194 0601F40A:9C40 01 00000000:00000000"), None);
        assert_eq!(listening_port("  sl  local_address rem_address   st"), None);
    }
}
