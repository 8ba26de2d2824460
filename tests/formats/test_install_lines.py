import pytest

from skill_mcp_server.formats.install_lines import packages_to_install


@pytest.mark.parametrize(
    ("text", "packages"),
    [
        ("`pip install yt-dlp`", ["yt-dlp"]),
        ('python -m pip install -U "markitdown[pptx]" pillow>=10  # for images', ["markitdown[pptx]", "pillow>=10"]),
        ("uv pip install one \\\n  two && run three", ["one", "two"]),
        ("Run pip install one and then restart.", ["one"]),
        ("npm install -g pptxgenjs @scope/tool@2", ["npm:pptxgenjs", "npm:@scope/tool@2"]),
        ("pip install -r requirements.txt", []),
        ("pip install -e . git+https://example.invalid/x ./local", []),
        ("pip install torch --index-url https://example.invalid", []),
        ("pip install <package> your-package package_name", []),
        ("npm install\nnpm test", []),
    ],
)
def test_install_lines_name_packages(text, packages):
    assert list(packages_to_install(text)) == packages
