//! `bugs NAME` dies in that way, or only seems to.
use std::panic::catch_unwind;
use std::process::exit;

struct Cart(Vec<usize>);

impl Cart {
    #[inline(never)]
    fn item(&self, index: usize) -> usize {
        self.0[index] // the index
    }
}

#[inline(never)]
fn charge<T: AsRef<str>>(card: T) -> usize {
    card.as_ref().parse().expect("carte refusée") // the expect
}

#[inline(never)]
fn close_books(open: usize) -> usize {
    if open > 0 {
        panic!("the books do not balance"); // the literal
    }
    open
}

#[inline(never)]
fn descend(depth: usize) -> usize {
    unsafe { std::ptr::read_volatile(&climb(depth + 1)) }
}

#[inline(never)]
fn climb(depth: usize) -> usize {
    if depth == 0 {
        return 0;
    }
    unsafe { std::ptr::read_volatile(&descend(depth)) + 1 }
}

#[inline(never)]
fn scribble(address: usize) -> usize {
    unsafe { std::ptr::write_volatile(address as *mut usize, 1) };
    address
}

fn main() {
    let way = std::env::args().nth(1).unwrap();
    let size = way.len();
    let survive = |times| (0..times).filter(|_| catch_unwind(|| close_books(size)).is_err()).count();
    let result = match way.as_str() {
        "index" => Cart(vec![1, 2]).item(size),
        "expect" => charge(&way),
        "literal" => close_books(size),
        "wait" => std::io::stdin().read_line(&mut String::new()).unwrap() + close_books(size),
        "after-one" => Cart(vec![1, 2]).item(size + survive(1)),
        "after-many" => Cart(vec![1, 2]).item(size + survive(1000)),
        "overflow" => descend(size),
        "overflow-in-thread" => std::thread::spawn(move || climb(size)).join().unwrap(),
        "scribble" => scribble(size),
        "abort" => std::process::abort(),
        "caught" => survive(1),
        "caught-and-exit" => exit(100 + survive(1) as i32),
        "thread" => exit(100 + std::thread::spawn(move || close_books(size)).join().is_err() as i32),
        _ => exit(101),
    };
    println!("{}", result);
}
