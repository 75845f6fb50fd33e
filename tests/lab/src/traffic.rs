//! Steady UDP traffic in many flows. One flow takes one path, and could get through by luck.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::{Host, Leaf};

const PORT: u16 = 8081;
const BURST: usize = 4;

/// Numbered packets that go round its flows in turn, until it is dropped.
pub struct Traffic {
    answered: Arc<Mutex<Vec<bool>>>,
}

impl Traffic {
    pub const FLOWS: usize = 64;
    /// The most that is sent in a second. A busy machine sends less.
    pub const RATE: usize = 200;

    /// Makes a guest return the packets for an address, which it need not have yet.
    pub fn reflect(guest: &Host, address: &str) -> Result<()> {
        let local = SocketAddr::new(address.parse()?, PORT);
        guest.write("/proc/sys/net/ipv4/ip_nonlocal_bind", "1")?;
        let socket = guest.enter(|| Ok(UdpSocket::bind(local)?))?;
        thread::spawn(move || {
            let mut number = [0; 8];
            while let Ok((_, peer)) = socket.recv_from(&mut number) {
                // It shows as a loss at the sender.
                let _ = socket.send_to(&number, peer);
            }
        });
        Ok(())
    }

    pub fn start(from: &Host, to: &str) -> Result<Self> {
        let to: IpAddr = to.parse()?;
        let open = |_| {
            let socket = UdpSocket::bind(if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
            socket.set_nonblocking(true)?;
            Ok(socket)
        };
        let sockets: Vec<_> = from.enter(|| (0..Self::FLOWS).map(open).collect())?;
        let answered = Arc::default();
        let record = Arc::downgrade(&answered);
        thread::spawn(move || send(&sockets, SocketAddr::new(to, PORT), &record));
        Ok(Self { answered })
    }

    /// How many packets have had a whole round in which to be answered.
    pub fn settled(&self) -> usize {
        self.sent().saturating_sub(Self::FLOWS)
    }

    pub fn sent(&self) -> usize {
        lock(&self.answered).len()
    }

    pub fn lost(&self, packets: Range<usize>) -> usize {
        lock(&self.answered)[packets].iter().filter(|answered| !**answered).count()
    }
}

fn send(sockets: &[UdpSocket], to: SocketAddr, record: &Weak<Mutex<Vec<bool>>>) {
    let mut due = Instant::now();
    for burst in sockets.chunks(BURST).cycle() {
        let Some(record) = record.upgrade() else { return };
        for socket in burst {
            let (mut answered, mut number) = (lock(&record), [0; size_of::<usize>()]);
            while socket.recv(&mut number).is_ok() {
                answered[usize::from_ne_bytes(number)] = true;
            }
            // A packet that cannot be sent is lost like any other.
            let _ = socket.send_to(&answered.len().to_ne_bytes(), to);
            answered.push(false);
        }
        due = (due + Duration::from_secs_f32(BURST as f32 / Traffic::RATE as f32))
            .max(Instant::now());
        thread::sleep(due - Instant::now());
    }
}

fn lock(record: &Mutex<Vec<bool>>) -> MutexGuard<'_, Vec<bool>> {
    record.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Leaf {
    /// Chooses among equal routes by ports too, as a switch does.
    pub fn spread_flows(&self) -> Result<()> {
        self.write("/proc/sys/net/ipv4/fib_multipath_hash_policy", "1")?;
        self.write("/proc/sys/net/ipv6/fib_multipath_hash_policy", "1")
    }
}
