//! The two things that are needed of a linked ELF file, which is smaller than 4 GiB.

/// A place in a header: so many bytes, and so many fields as wide as an address.
type Place = (usize, usize);

/// Where the file's header has a table, and where an entry of that has its fields.
struct Table {
    start: Place,
    /// The bytes of an entry and the number of entries, in 16 bits each.
    shape: Place,
    kind: Place,
    offset: Place,
    size: Place,
}

const SEGMENTS: Table =
    Table { start: (24, 1), shape: (30, 3), kind: (0, 0), offset: (0, 1), size: (0, 4) };
const SECTIONS: Table =
    Table { start: (24, 2), shape: (34, 3), kind: (4, 0), offset: (8, 2), size: (8, 3) };

/// The byte that is 1 in a 32-bit file, and 2 in a 64-bit one.
const CLASS_AT: usize = 4;

const LOADED_SEGMENT: usize = 1;
const ATTRIBUTES_SECTION: usize = 0x7000_0003;

/// The contents of the first entry of that `kind`.
fn contents<'a>(elf: &'a [u8], table: &Table, kind: usize) -> Option<&'a [u8]> {
    let address_bytes = 4 * usize::from(*elf.get(CLASS_AT)?);
    let field = |header: usize, (bytes, addresses): Place| {
        let low_half = elf.get(header + bytes + addresses * address_bytes..)?.first_chunk()?;
        Some(u32::from_le_bytes(*low_half) as usize)
    };
    let (start, shape) = (field(0, table.start)?, field(0, table.shape)?);
    let mut entries = (0..shape >> 16).map(|number| start + number * (shape & 0xffff));
    let entry = entries.find(|entry| field(*entry, table.kind) == Some(kind))?;
    elf.get(field(entry, table.offset)?..)?.get(..field(entry, table.size)?)
}

/// The first segment that is loaded.
pub(super) fn loaded_bytes(elf: &[u8]) -> Option<&[u8]> {
    contents(elf, &SEGMENTS, LOADED_SEGMENT)
}

/// Those that any of its code was built for, from an attribute such as `rv32i2p1_m2p0`.
pub(super) fn extensions(elf: &[u8]) -> impl Iterator<Item = &str> {
    let attributes = contents(elf, &SECTIONS, ATTRIBUTES_SECTION).unwrap_or_default();
    let isa = attributes.split(|byte| *byte == 0).find_map(|text| {
        let start = text.windows(4).position(|it| matches!(it, b"rv32" | b"rv64"))?;
        str::from_utf8(&text[start + 4..]).ok()
    });
    let versioned = isa.into_iter().flat_map(|isa| isa.split('_'));
    versioned.filter_map(|it| it.split(|letter: char| letter.is_ascii_digit()).next())
}
