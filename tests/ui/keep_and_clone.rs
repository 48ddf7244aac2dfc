use retry_runtime::retryable;

#[retryable(keep = [nobody, text], clone = [text, list])]
fn lists(text: String, list: &mut Vec<u8>) -> Result<(), ()> {
    list.extend(text.bytes());
    Ok(())
}

fn main() {}
