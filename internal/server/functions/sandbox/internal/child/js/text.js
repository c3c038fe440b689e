// Text and bytes: TextEncoder, TextDecoder, atob and btoa.
({ host }) => {
  const encode = (text) => Uint8Array.fromBase64(host("encode", String(text)));

  function bytesOf(data) {
    if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    if (data instanceof ArrayBuffer) return new Uint8Array(data);
    throw new TypeError("bytes are needed, as from new TextEncoder().encode(text)");
  }

  class TextEncoder {
    encoding = "utf-8";
    encode(text = "") {
      return encode(text);
    }
  }

  class TextDecoder {
    constructor(label = "utf-8") {
      this.encoding = String(label).toLowerCase();
      this.decode(); // which refuses an unknown label
    }
    decode(data = new Uint8Array(), { stream } = {}) {
      if (stream) throw new TypeError("TextDecoder cannot stream: decode all of the bytes at once");
      return host("decode", this.encoding, bytesOf(data).toBase64());
    }
  }

  function btoa(text) {
    text = String(text);
    if (/[^\0-\xff]/.test(text)) throw new TypeError("btoa takes only Latin-1: use new TextEncoder().encode(text).toBase64()");
    return Uint8Array.from(text, (character) => character.charCodeAt(0)).toBase64();
  }

  const atob = (text) => host("latin1", Uint8Array.fromBase64(String(text)).toBase64());

  return { TextEncoder, TextDecoder, atob, btoa, encode, bytesOf };
};
