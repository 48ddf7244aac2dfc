//! Writes the JavaScript for node that loads a wasm file. Its arguments are that file and a folder.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, wasm, folder] =
        std::env::args().collect::<Vec<_>>().try_into().map_err(|_| "give a wasm file and a folder")?;
    Ok(wasm_bindgen_cli_support::Bindgen::new().input_path(wasm).nodejs(true)?.generate(folder)?)
}
