"""Make math.woff2, the part of Latin Modern Math 1.959 that pages carry. Phones have no font for mathematics.

    pip install fonttools brotli && python subset_font.py latinmodern-math.otf

Latin Modern Math is copyright 2012-2014 B. Jackowski, P. Strzelczyk and P. Pianowski, under GUST-FONT-LICENSE.txt.
The whole font is at https://www.gust.org.pl/projects/e-foundry/lm-math. The subset has another name, as that asks.
"""

import sys
from pathlib import Path

from fontTools import subset
from fontTools.ttLib import TTFont

NAME = "SymgenMath"
TEXT = "20-7E,A0,AF,B0-B1,B7,D7,2C6,2DC,302-305,391-3F5,2016,2020,2026,2032-2034,203E"
LETTERS = "2102-2134,1D400-1D467,1D49C-1D4B5,1D538-1D550,1D6A8-1D755,1D7CE-1D7D7"
SIGNS = "2190-2194,21D2,21D4,2202-222B,223C,2248,2260-2265,2282-2299,22A4-22A5,22C5,22EE-22F1,2308-230B,27E8-27FA"

font = TTFont(sys.argv[1])
subsetter = subset.Subsetter(subset.Options(layout_features=[], hinting=False, desubroutinize=True))
subsetter.populate(unicodes=subset.parse_unicodes(f"{TEXT},{LETTERS},{SIGNS}"))
subsetter.subset(font)
font["CFF "].cff.fontNames = [NAME]
for record in font["name"].names:
    if record.nameID in (1, 3, 4, 6):
        record.string = NAME
font.flavor = "woff2"
font.save(Path(__file__).with_name("math.woff2"))
