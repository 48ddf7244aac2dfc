use retry_runtime::matcher;



fn main() {
    matcher!(std::fmt::Error);
    matcher!(u8 => 1, 2);
}
