import base64

import pytest

from tests.support import need, write

pytestmark = pytest.mark.slow


def pdf(*colours):
    """Returns a PDF with a page of each colour. Readers work out the table of offsets that it lacks."""
    objects = ["<< /Type /Catalog /Pages 2 0 R >>"]
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(colours)))
    objects.append(f"<< /Type /Pages /Kids [{kids}] /Count {len(colours)} >>")
    for colour in colours:
        drawing = f"{colour} rg 0 0 100 200 re f"
        objects.append(f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 100 200] /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode()


async def shown(world, session, **arguments):
    """Returns the text of the result, and the colour in the middle of its image."""
    text, image = (await session.call("read_workspace_file", **arguments)).content
    write(world.workspace / "seen.jpg", base64.b64decode(image.data))
    look = "from PIL import Image; print(*(round(part / 255) for part in Image.open('seen.jpg').getpixel((500, 700))))"
    colour = await session.ok("run_skill_code", skill="a", language="python", code=look)
    return text.text, colour.removeprefix("exit code: 0\n")


async def test_each_page_of_a_pdf_is_shown(world, sandbox):
    world.skill("a")
    write(world.workspace / "Two Pages.PDF", pdf("1 0 0", "0 0 1"))
    async with world.serve(sandbox=sandbox) as session:
        assert "call again with page=1" in await session.ok("read_workspace_file", path="Two Pages.PDF")
        text, colour = await shown(world, session, path="Two Pages.PDF", page=1)
        assert (text.startswith("Page 1 of 2"), colour) == (True, "1 0 0")
        text, colour = await shown(world, session, path="Two Pages.PDF", page=2)
        assert (text.startswith("Page 2 of 2"), colour) == (True, "0 0 1")


async def test_a_page_that_cannot_be_shown_gets_its_cause(world):
    write(world.workspace / "one.pdf", pdf("1 0 0"))
    write(world.workspace / "broken.pdf", b"%PDF-1.4\n\0\0\0")
    write(world.workspace / "notes.txt", "text")
    async with world.serve() as session:
        assert "Its last page is 1" in await session.fails("read_workspace_file", path="one.pdf", page=2)
        assert "the first is 1" in await session.fails("read_workspace_file", path="one.pdf", page=-1)
        assert "damaged" in await session.fails("read_workspace_file", path="broken.pdf", page=1)
        assert "leave out page" in await session.fails("read_workspace_file", path="notes.txt", page=2)


async def test_an_office_file_is_shown_with_libreoffice(world, sandbox):
    need("soffice")
    write(world.workspace / "letter.rtf", r"{\rtf1 First\page Second}")
    async with world.serve(sandbox=sandbox) as session:
        text, image = (await session.call("read_workspace_file", path="letter.rtf", page=2)).content
    assert text.text.startswith("Page 2 of 2")
    assert image.mime_type == "image/jpeg"


IMAGES = """
import os, pillow_heif
from PIL import Image
pillow_heif.register_heif_opener()
plot = Image.new("RGBA", (3000, 2000))
plot.paste(Image.frombytes("RGB", (600, 600), os.urandom(3 * 600 * 600)))
plot.save("plot.png")
red, blue = (Image.new("RGB", (800, 800), colour) for colour in ("red", "blue"))
red.save("photo.HEIC")
red.save("small.png")
red.save("scan.tiff", save_all=True, append_images=[blue])
deep = Image.new("I;16", (800, 800), 1000)
deep.putpixel((0, 0), 60000)
deep.save("deep.tif")
exif = Image.Exif()
exif[0x0112] = 6
blue.crop((0, 0, 800, 600)).save("turned.jpg", exif=exif)
"""


async def test_an_image_that_a_result_cannot_hold_is_shown_as_a_page(world):
    world.skill("a")
    write(world.workspace / "broken.bmp", b"BM\0\0\0")
    async with world.serve() as session:
        await session.ok("run_skill_code", skill="a", language="python", code=IMAGES)
        text = await session.ok("read_workspace_file", path="plot.png")
        assert "too large to show" in text
        assert "call again with page=1" in text
        assert "call again with page=1" in await session.ok("read_workspace_file", path="photo.HEIC")
        assert "page=1" not in (await session.call("read_workspace_file", path="small.png")).content[0].text

        text, colour = await shown(world, session, path="plot.png", page=1)
        assert ("scaled down from 3000 x 2000" in text, colour) == (True, "1 1 1")
        assert (await shown(world, session, path="photo.HEIC", page=1))[1] == "1 0 0"
        assert (await shown(world, session, path="scan.tiff", page=2))[1] == "0 0 1"
        assert (await shown(world, session, path="deep.tif", page=1))[1] == "0 0 0"
        assert (await shown(world, session, path="turned.jpg", page=1))[1] == "0 0 1"
        assert "Its last page is 1" in await session.fails("read_workspace_file", path="plot.png", page=2)
        assert "damaged" in await session.fails("read_workspace_file", path="broken.bmp", page=1)
