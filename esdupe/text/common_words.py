"""Frequent words, in cleaned form, that get a low weight in SimHash and the bands. Stored format."""

COMMON_WORDS = {
    "cs": """a aby ale ani ano asi az bez bude budou by bych byl byla byli bylo byt ci co coz dalsi dnes do
        ho i ja jak jako je jeho jeji jejich jen jeste ji jim jiz jsem jsi jsme jsou jste k kde kdo kdy
        kdyz ke ktera ktere kteri kterou ktery ma maji mam mame me mezi mi mit mu muze my na nad nam nas
        nase ne nebo neni nez nic o od on pak po pod podle pokud pouze prave pred pres pri pro proc proto
        protoze s se si sve svou ta tak take taky tam te ted tedy ten tento tim to toho tom tomu toto tu ty
        u uz v vam vas ve vice vse vsak vsech vy z za zde ze""",
    "sk": """a aby aj ak ako ale alebo ani ano az bez bol bola boli bolo bude budu by byt ci co do dnes este
        ho i iba ich ja je jeho jej k kde ked kto ktora ktore ktori ktory ku lebo len ma maju medzi mi moze
        mu my na nad nam nas nie o od on po pod podla pre preco pred preto pri s sa si sme so som ste su
        tak tam ten teraz tiez to toho tom tu ty u uz v vam vas viac vo vsak vy z za ze zo""",
    "en": """a about after all also am an and any are as at be because been but by can could did do does dont
        for from get had has have he her here him his how i if im in into is it its just like me more my no
        not now of on one only or our out over she so some than that the their them then there these they
        this those to too up us was we were what when where which who why will with would you your""",
    "de": """aber als am an auch auf aus bei das dass dem den der des die du ein eine einen er es fur hat ich
        im in ist mit nach nicht noch nur oder sich sie sind so um und von vor war was wie wir zu zum""",
    "es": "a al como con de del el en es esta la las lo los mas me mi no para pero por que se si su un una y",
    "pl": "a ale co czy dla do i jak jest juz ma na nie o od po przez sie tak tego to tym w z za ze",
    "ru": """а бы в во вот все вы да для до если есть же за и из или к как мне мы на не нет но о он от по с
        так то только у уже что это я""",
    "uk": "а але в ви вже для до з за и і на не по про та так у це що я як",
}
