//! An HTTP server with a thread for each connection. A request does three units of work in `Basket::price`, and
//! one in `render`. Prints its port.
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

const ROUNDS: u64 = 1_000_000;

#[inline(always)]
fn work(mut state: u64, rounds: u64) -> u64 {
    for _ in 0..rounds {
        state = (state ^ state >> 7).wrapping_mul(6364136223846793005).wrapping_add(1);
    }
    state
}

struct Basket(u64);

impl Basket {
    #[inline(never)]
    fn price(&self, rounds: u64) -> u64 {
        work(self.0, 3 * rounds)
    }
}

#[inline(never)]
fn render<T: Into<u64>>(price: T, rounds: u64) -> u64 {
    work(price.into(), rounds)
}

#[inline(never)]
fn handle(stream: TcpStream) -> std::io::Result<()> {
    let mut state = 1;
    for line in BufReader::new(&stream).lines() {
        if line?.is_empty() {
            // Requests of unequal length keep step with no sampler.
            let rounds = ROUNDS / 2 + (state >> 20) % ROUNDS;
            state = render(Basket(state).price(rounds), rounds);
            (&stream).write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: 16\r\n\r\n{:016x}", state).as_bytes())?;
        }
    }
    Ok(())
}

fn main() -> std::io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    for stream in listener.incoming() {
        let stream = stream?;
        std::thread::spawn(move || handle(stream));
    }
    Ok(())
}
