fn main() {
    // Cargo cannot see that `include_dir!` reads this folder.
    let _ = std::io::Write::write_all(
        &mut std::io::stdout(),
        b"cargo::rerun-if-changed=capabilities\n",
    );
}
