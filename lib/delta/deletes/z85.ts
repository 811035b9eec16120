const ALPHABET = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

/** Five characters for every four bytes. The length of `bytes` is a multiple of four. */
export function encodeZ85(bytes: Buffer): string {
  let text = "";
  for (let offset = 0; offset < bytes.length; offset += 4) {
    const word = bytes.readUInt32BE(offset);
    for (let place = 4; place >= 0; place--) text += ALPHABET[Math.floor(word / 85 ** place) % 85];
  }
  return text;
}

/** Undefined unless the text is Z85. */
export function decodeZ85(text: string): Buffer | undefined {
  if (text.length % 5 !== 0) return undefined;
  const bytes = Buffer.alloc((text.length / 5) * 4);
  for (let group = 0; group < text.length / 5; group++) {
    let word = 0;
    for (let place = 0; place < 5; place++) {
      const digit = ALPHABET.indexOf(text.charAt(group * 5 + place));
      if (digit < 0) return undefined;
      word = word * 85 + digit;
    }
    if (word > 0xffff_ffff) return undefined;
    bytes.writeUInt32BE(word, group * 4);
  }
  return bytes;
}
