<qgis version="3.22.0" styleCategories="Symbology"><renderer-v2 type="RuleRenderer">
<rules key="all">
{% for rule in rules %}
<rule key="rule{{ loop.index0 }}" label="{{ rule.name }}" filter="{{ rule.expression }}" symbol="{{ loop.index0 }}"/>
{% endfor %}
</rules>
<symbols>
{% for rule in rules %}
<symbol name="{{ loop.index0 }}" type="{{ symbol[0] }}" alpha="1"><layer class="{{ symbol[1] }}" enabled="1"><Option type="Map">
<Option name="{{ "line_color" if symbol[0] == "line" else "color" }}" type="QString" value="{{ rule.rgba }}"/>
{% if symbol[0] != "line" %}
<Option name="outline_color" type="QString" value="40,40,40,200"/>
<Option name="outline_width" type="QString" value="0.1"/>
{% endif %}
</Option></layer></symbol>
{% endfor %}
</symbols>
</renderer-v2></qgis>
